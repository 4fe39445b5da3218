"""Runs cells in a real IPython kernel, and prints the outputs of each as JSON. The cells come as JSON too."""

import json
import sys
import tempfile

from jupyter_client import KernelManager

with tempfile.TemporaryDirectory() as folder:
    manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)
    results = []
    for cell in json.loads(sys.argv[1]):
        outputs = []
        reply = client.execute_interactive(cell, output_hook=outputs.append, stop_on_error=False, timeout=100)
        shown = {"status": reply["content"]["status"], "text/plain": "", "text/html": ""}
        for content in (output["content"] for output in outputs):
            for kind, text in content.get("data", {"text/plain": content.get("text", "")}).items():
                shown[kind] += text
        results.append(shown)
    client.stop_channels()
    manager.shutdown_kernel(now=True)
print(json.dumps(results))
