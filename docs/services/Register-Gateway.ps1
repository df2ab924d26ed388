# Has Task Scheduler run the daemon whenever this user logs on, with the settings that it last had.
# It is no Windows service, because it must share the user's account and desktop with the DCCs.
param([string]$Server = (Get-Command dcc-mcp-server -ErrorAction Stop).Source)
$ErrorActionPreference = 'Stop'

$user = [Security.Principal.WindowsIdentity]::GetCurrent().Name
$action = New-ScheduledTaskAction -Execute $Server -Argument 'gateway --gateway-persist --restart'
$trigger = New-ScheduledTaskTrigger -AtLogOn -User $user
$lasting = @{
    ExecutionTimeLimit         = [TimeSpan]::Zero  # The default ends a task after three days.
    AllowStartIfOnBatteries    = $true
    DontStopIfGoingOnBatteries = $true
    Priority                   = 4  # Normal. The default is below it.
}
$settings = New-ScheduledTaskSettingsSet @lasting
Register-ScheduledTask -TaskName 'dcc-mcp-gateway' -Action $action -Trigger $trigger -Settings $settings -Force
Start-ScheduledTask -TaskName 'dcc-mcp-gateway'
