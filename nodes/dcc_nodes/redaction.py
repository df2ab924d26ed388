from dcc_nodes.masking import redact as redact
