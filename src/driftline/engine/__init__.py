"""The engine behind every interface: it predicts rows, requests labels, joins them, and closes windows."""
