"""500 simulated nodes against one real server: the real protocol, with recorded vectors."""

import asyncio
import functools
import secrets
import ssl
import tempfile
import time
from contextlib import closing

import grpc
import numpy as np
import psutil

from benchmarks import report
from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fog_service.selection.summarise import Offer, sieve
from fogsieve.coding import head_updates
from fogsieve.head import Head
from fogsieve.link import chunks, messages
from fogsieve.link.tokens import JoinToken, from_token
from fogsieve.service.tasks import Bell
from fogsieve.v1 import link_pb2 as pb
from fogsieve.v1.link_pb2_grpc import LinkStub
from tests.fleet import Fleet

NODES, ROUNDS, IMAGES = 500, 10, 20

# Every node gets the same updates, and one machine has to play them all.
patch = functools.lru_cache(64)(head_updates.patch)


class SimulatedNode:
    def __init__(self, invitation: JoinToken) -> None:
        self.invitation, self.bell = invitation, Bell()
        self.head: Head | None = None
        self.installed, self.receipts, self.welcomed = 0.0, [], False
        self.writing = asyncio.Lock()

    async def listen(self) -> None:
        trusted = ssl.DER_cert_to_PEM_cert(self.invitation.certificate).encode()
        options = [
            *messages.GRPC_OPTIONS,
            ("grpc.ssl_target_name_override", messages.SERVER_NAME),
            ("grpc.use_local_subchannel_pool", 1),  # a connection of its own
        ]
        credentials = grpc.ssl_channel_credentials(trusted)
        async with grpc.aio.secure_channel(
            self.invitation.address, credentials, options
        ) as channel:
            self.call = LinkStub(channel).Sync()
            hello = pb.Hello(
                secret=self.invitation.secret,
                disk=secrets.randbits(63),
                report_every=3600,
                protocol=messages.PROTOCOL,
                run=secrets.randbits(63),
            )
            await self.send(hello=hello)
            await self.send(report=pb.Report())  # no head comes before the first
            update, updates = chunks.Assembler(), 0
            async for message in self.call:
                self.welcomed = True
                if message.HasField("receipt"):
                    self.receipts.append(message.receipt)
                elif message.HasField("head") and (whole := update.add(message.head)):
                    self.head, self.installed = patch(self.head, whole), time.time()
                    updates += 1
                    await self.send(report=pb.Report(updates=updates))
                self.bell.ring()

    async def send(self, **message: object) -> None:
        async with self.writing:
            await self.call.write(pb.Up(**message))

    async def deliver(self, recordings: list[pb.Parcel]) -> None:
        for recording in recordings:
            parcel = pb.Parcel.FromString(recording.SerializeToString())
            parcel.round = parcel.groups[0].id = secrets.randbits(63)
            parcel.groups[0].roster = secrets.token_bytes(4 * IMAGES)  # other pictures each time
            expected = len(self.receipts) + 1
            for chunk in chunks.chunks(parcel.SerializeToString(), pb.Partial()):
                await self.send(parcel=chunk)
            await self.bell.until(lambda expected=expected: len(self.receipts) == expected)
            assert not self.receipts[-1].refusal, self.receipts[-1].refusal


def record(terms: messages.Terms) -> list[pb.Parcel]:
    """One round's parcel for each class of ucmerced21."""
    parcels, rng = [], np.random.default_rng(0)
    with closing(Extractor(terms.backbone, cache=default_cache())) as extractor:
        for folder in sorted((report.datasets() / "ucmerced21" / "train").iterdir()):
            files = [file.read_bytes() for file in sorted(folder.iterdir())[:IMAGES]]
            offer = Offer(np.stack(extractor.submit(files).result()), 0)
            payload = sieve([offer], 1, terms.profile, 0, rng).payload
            group = pb.Group(revision=1, label=folder.name, images=IMAGES, fate=pb.LIVE)
            space = messages.space_to_proto(extractor.space)
            parcels.append(pb.Parcel(space=space, groups=[group], payload=payload))
    return parcels


async def measure(fleet: Fleet) -> dict:
    server = fleet.server
    process = psutil.Process(server.process.pid)
    nodes = [SimulatedNode(from_token(server.invite(f"node {n}"))) for n in range(NODES)]
    novel, *recordings = record(nodes[0].invitation.terms)

    async def status() -> dict:
        return await asyncio.to_thread(server.status)

    before = process.memory_info().rss
    async with asyncio.TaskGroup() as group:  # any node that loses its stream fails the run
        listening = [group.create_task(node.listen()) for node in nodes]
        await asyncio.gather(*(node.bell.until(lambda node=node: node.welcomed) for node in nodes))
        connected = process.memory_info().rss

        began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
        await asyncio.gather(
            *(
                node.deliver([recordings[(n + r) % len(recordings)] for r in range(ROUNDS)])
                for n, node in enumerate(nodes)
            )
        )
        seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu
        stored = server.get("/v1/classes")
        while (await status())["training"]["pending"]:
            await asyncio.sleep(0.5)

        await nodes[0].deliver([novel])
        await asyncio.gather(
            *(
                node.bell.until(
                    lambda node=node: node.head and len(node.head.classes) > len(stored)
                )
                for node in nodes
            )
        )
        newest = server.get("/v1/heads")[0]
        assert len({node.head.digest for node in nodes}) == 1
        online = (await status())["nodes"]["online"]
        for task in listening:
            task.cancel()

    return {
        "nodes connected throughout": online,
        "images lost": NODES * ROUNDS * IMAGES - sum(each["images"] for each in stored),
        "rounds a second": f"{NODES * ROUNDS / seconds:.0f}",
        "vectors a second": f"{sum(each['vectors'] for each in stored) / seconds:.0f}",
        "server CPU a round": f"{1e3 * cpu / NODES / ROUNDS:.1f} ms",
        "memory a connection": f"{(connected - before) / NODES / 1e3:.0f} KB",
        "last training": f"{newest['balance_seconds'] + newest['train_seconds']:.1f} s",
        "head on all nodes after": f"{max(n.installed for n in nodes) - newest['created']:.2f} s",
    }


def load() -> report.Rows:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        fleet.start_server()
        figures = asyncio.run(measure(fleet))
    return [{"figure": name, "value": value} for name, value in figures.items()]


if __name__ == "__main__":
    report.run("fleet", {"load": load})
