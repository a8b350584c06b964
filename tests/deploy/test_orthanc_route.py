"""The recipe of docs/orthanc.md, with a real Orthanc."""

import json
import re
import tomllib
from pathlib import Path

from pipeline.simulation.phantom import make_phantom
from tests.peers.network import free_port, private_network
from tests.peers.orthanc import Orthanc
from tests.running_node import RunningNode
from tests.tiny_ct import write_series

ROOT = Path(__file__).parents[2]


def recipe(language):
    return re.search(f"```{language}(.*?)```", (ROOT / "docs/orthanc.md").read_text("utf-8"), re.DOTALL)[1]


def test_orthanc_routes_a_study_once_and_again_only_for_more_ct(tmp_path):
    series = write_series(make_phantom(vertebrae=3).volume, tmp_path / "ct")
    theirs, ours = json.loads(recipe("json")), tomllib.loads(recipe("toml"))
    with private_network():
        port = free_port()
        theirs["DicomModalities"]["spinecad"][1:] = "127.0.0.1", port
        theirs |= {"LuaScripts": [str(ROOT / "deploy/orthanc-route.lua")], "StableAge": 1}
        with Orthanc(tmp_path / "orthanc", **theirs) as orthanc:
            ours["peers"]["orthanc"] |= {"host": "127.0.0.1", "port": orthanc.port}
            with RunningNode(
                tmp_path / "node", port=port, peers=ours["peers"], priors=ours["priors"]
            ) as node:
                checked = node.run("check")
                assert checked.exit_code == 0, checked.stdout

                def transfers_once_stable():
                    node.wait_for(lambda: orthanc.api.get(f"/studies/{study}").json()["IsStable"])
                    orthanc.api.post("/tools/execute-script", content=f"OnStableStudy('{study}')")
                    return len(orthanc.api.get("/jobs").json())

                study = orthanc.upload(series.files[:-1])
                node.await_job(series.uid, instances=len(series.files) - 1)
                assert orthanc.datasets("SEG")
                before = transfers_once_stable()
                assert transfers_once_stable() == before

                orthanc.upload(series.files[-1:])
                node.await_job(series.uid, instances=len(series.files))
                assert transfers_once_stable() == before + 1
