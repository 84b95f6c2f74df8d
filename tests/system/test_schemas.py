"""No request that the OpenAPI documents allow, or nearly allow, ends in a server error."""

import subprocess
import sys

from tests.pictures import pictures


def test_schemathesis_finds_no_server_error(own_fleet, tmp_path):
    server, node = own_fleet.start_server(), own_fleet.start_node()
    node.teach({"owl": pictures("owl", 3), "fox": pictures("fox", 3)})
    for service in (node, server):
        run = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"),
                *("--checks", "not_a_server_error", "--phases", "coverage,fuzzing"),
                *("--max-examples", "15", "--seed", "0", "--exclude-path", "/v1/model.onnx"),
                # A made-up source, recipient or backbone could name any host, and events never end.
                *(
                    "--exclude-operation-id-regex",
                    "put_camera|put_recipient|list_events|plan_move|begin_move",
                ),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout + run.stderr
        assert "Traceback" not in service.log.read_text()
