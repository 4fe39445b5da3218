"""Python imports this as it starts. It starts memback's agent, and then makes way for any other `sitecustomize`."""

import os
import sys

HERE = os.path.dirname(__file__)
try:
    # The program may run under any Python.
    if sys.version_info[:2] >= (3, 10):  # noqa: UP036
        import memback_agent

        memback_agent.start()
finally:
    sys.path[:] = [folder for folder in sys.path if folder != HERE]

THIS = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # noqa: F401
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = THIS
