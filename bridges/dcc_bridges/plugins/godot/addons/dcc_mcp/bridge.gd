# Offers scene_tools.gd to agents through `dcc-mcp-server bridge`, and dials again when the link is lost. For Godot 3.
extends Node

const RETRY_SECS = 1.0
const BUFFER_KB = 16384

var tools = preload("scene_tools.gd").new()
var _client
var _wait = 0.0
var _proof = ""  # Anyone might hold the port, and only the user's own bridge knows this.
var _is_proven = false


func _ready():
	for way in ["in", "out"]:
		ProjectSettings.set_setting("network/limits/websocket_client/max_%s_buffer_kb" % way, BUFFER_KB)
	_client = WebSocketClient.new()
	_client.connect("connection_established", self, "_on_open")
	_client.connect("data_received", self, "_on_message")


func _process(delta):
	if _client.get_connection_status() != NetworkedMultiplayerPeer.CONNECTION_DISCONNECTED:
		_client.poll()
		return
	_wait -= delta
	if _wait <= 0:
		_wait = RETRY_SECS
		var port = OS.get_environment("DCC_MCP_WS_PORT")
		_dial(port if port else "9001")


func _dial(port):
	var home = OS.get_environment("DCC_MCP_HOME")
	home = home if home else "~/.dcc-mcp"
	if home.begins_with("~"):
		home = OS.get_environment("USERPROFILE" if OS.get_name() == "Windows" else "HOME") + home.right(1)
	var file = File.new()
	if file.open("%s/daemon/plugins-%s.json" % [home, port], File.READ) != OK:
		return
	var key = parse_json(file.get_as_text())
	file.close()
	if key is Dictionary:
		_proof = key.proof
		_is_proven = false
		_client.connect_to_url("ws://127.0.0.1:%s/?token=%s" % [port, key.token])


func _on_open(_protocol):
	_client.get_peer(1).set_write_mode(WebSocketPeer.WRITE_MODE_TEXT)
	var hello = {"type": "hello", "client": "godot", "version": "1", "capabilities": {"tools": tools.announced()}}
	hello.dcc_version = "{major}.{minor}.{patch}".format(Engine.get_version_info())
	_send(hello)


func _on_message():
	var message = parse_json(_client.get_peer(1).get_packet().get_string_from_utf8())
	if not message is Dictionary:
		return
	if message.get("type") == "parse_error":
		printerr("dcc-mcp: ", to_json(message.get("message")))
	elif not _is_proven:
		_is_proven = str(message.get("proof")) == _proof
		if _is_proven:
			_send_scene()
		else:
			printerr("dcc-mcp: The port is not your bridge's.")
			_client.disconnect_from_host()
	elif message.type == "request":
		var path = tools.path
		var response = tools.answer(message.method, message.params)
		if tools.path != path:
			_send_scene()
		response.type = "response"
		response.id = message.id
		_send(response)


func _send_scene():
	_send({"type": "event", "event": "scene", "data": {"scene": tools.path}})


func _send(message):
	var text = to_json(message)
	for code in range(1, 32):  # Godot 3 writes these as they are, or in an escape that JSON lacks.
		text = text.replace(char(code), "\\u%04x" % code)
	_client.get_peer(1).put_packet(text.to_utf8())
