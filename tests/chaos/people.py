"""What people do to a fleet. Each move starts from a fleet at rest, whose ledger must balance."""

import itertools
import shutil

from fogsieve.feature_space import resolve
from tests.chaos.cameras import SITE_MOVES
from tests.fleet import Node, eventually

MOVES = [
    "rename",
    "merge",
    "delete",
    "drop",
    "roll_back",
    "restore_node",
    "restore_server",
    "clone",
    "change_backbone",
]
SITE_MOVES_AT_ONCE = 3


class People:
    def __init__(self, fleet, links, sites, record, rng):
        self.fleet, self.server, self.record, self.rng = fleet, fleet.server, record, rng
        self.links = {fleet.nodes[name]: link for name, link in links.items()}
        self.sites = {site.node: site for site in sites}
        self.site_moves = itertools.cycle(rng.sample(SITE_MOVES, len(SITE_MOVES)))
        self.copies = {site.node: (self._copy(site.node), site.copy()) for site in sites}
        self.clones = []
        self._back_up()

    def move(self, name):
        """Then some at that site, whose lessons the next faults find under way. Gives all names."""
        with self.record.paused():
            self.settle()
            node, link = self.rng.choice(list(self.links.items()))
            link.mode = self.rng.choice(["pass", "cut"])  # half of it happens behind a site's back
            getattr(self, name)(node, link)
            link.mode = "pass"
            self.settle()
            site_moves = list(itertools.islice(self.site_moves, SITE_MOVES_AT_ONCE))
            for each in site_moves:
                getattr(self.sites[node], each)()
                self.sites[node].check()
        return [each.replace("_", " ") for each in (name, *site_moves)]

    def settle(self):
        self.server.wait()
        for _ in range(2):  # by the second turn each has the head that the last one's round led to
            for node in self.sites:
                reply = node.wait().close_round(wait=300)
                assert reply["state"] == "learned", reply
        assert self.server.images() == self.record.counts()
        for site in self.sites.values():
            site.hear(self.server.get("/v1/classes"))
            site.check()

    def rename(self, *_):
        old, new = self._a_class(), self.record.new_name()
        self._ask("PATCH", f"classes/{self.server.class_id(old)}", json={"name": new})
        self._replace(old, new, new)

    def merge(self, *_):
        old, into = self.rng.sample(sorted(self.record.counts()), 2)
        body = {"into": self.server.class_id(into)}
        self._ask("POST", f"classes/{self.server.class_id(old)}/merge", json=body)
        self._replace(old, into, self.record.new_name())

    def delete(self, node, _):
        """And at once teach one of its pictures again."""
        name = self._a_class()
        its_own = [data for data, label in self.record.labels(node).items() if label == name]
        self._ask("DELETE", f"classes/{self.server.class_id(name)}")
        self.record.relabel(name, None)
        self.record.teach(node, [name] * (1 + len(its_own[:1])), its_own[:1])

    def drop(self, node, link):
        """A round that moves pictures out of their classes, and labels one in the inbox."""
        pictures, name = list(self.record.labels(node))[-6:], self.record.new_name()
        mode, link.mode = link.mode, "pass"
        ticket = self.record.teach(node, [name] * (1 + len(pictures)), pictures)
        self.sites[node].label(name, ticket)
        reply = node.close_round(wait=300)
        link.mode = mode
        for number in reply["stored_as"]:
            self._ask("DELETE", f"rounds/{number}")
        self.record.drop(ticket)
        assert self.server.images() == self.record.counts()

    def roll_back(self, node, _):
        version = self.rng.choice(self.server.get("/v1/heads"))["version"]
        # It is refused if that head is from before a change of backbone.
        assert self.server.http.post(f"/v1/heads/{version}/rollback").status_code in (204, 409)
        self.record.teach(node, self.rng.choices(self.record.names, k=2))
        node.close_round(wait=1)
        self._ask("POST", "heads/release")

    def restore_node(self, node, _):
        """From an earlier copy, and then correct a picture that the copy may never have seen."""
        site, (earlier, model) = self.sites[node], self.copies[node]
        self.copies[node] = self._copy(node), site.copy()
        node.kill()
        shutil.rmtree(node.data)
        earlier.rename(node.data)
        site.restore(model)
        node.start()
        self.record.teach(node, [self._a_class()], list(self.record.labels(node))[-1:])
        self.backup = None  # the node lacks vectors that an older store would need again

    def restore_server(self, *_):
        if self.backup is None:
            self._back_up()
        self.server.kill()
        shutil.rmtree(self.server.data)
        self.server.data.mkdir()
        (self.server.data / "server.db").write_bytes(self.backup)
        self.server.start()

    def clone(self, node, link):
        link.mode = "pass"
        clone = Node(self._copy(node), [])
        self.fleet.callback(clone.stop)
        eventually(lambda: node.status()["link"]["connected"])
        self.record.teach(clone.start(), self.rng.choices(self.record.names, k=3))
        assert "clone" in clone.close_round()["reason"]
        clone.stop()
        token = self.server.invite(clone.data.name)
        assert clone.start("--join", token).close_round(wait=300)["state"] == "learned"
        self.clones.append(clone)
        if self.server.get("/v1/backbone")["moving_to"]:
            eventually(lambda: self._has_given_all(clone.data.name), 300)
        clone.stop()
        self._back_up()

    def change_backbone(self, *_):
        """The move goes on through the next faults. A restored node lacks some copies."""
        state = self.server.get("/v1/backbone")
        name = "default" if resolve("fast") in (state["backbone"], state["moving_to"]) else "fast"
        if state["moving_to"]:
            self._ask("DELETE", "backbone/move")
        else:
            gone = [clone.data.name for clone in self.clones]
            body = {"name": name, "accept_loss": list(self.fleet.nodes), "without": gone}
            self._ask("PUT", "backbone", json=body)
        self._back_up()

    def finish_moving(self):
        eventually(lambda: not self.server.get("/v1/backbone")["moving_to"], 600)
        for clone in self.clones:
            assert clone.start().close_round(wait=300)["state"] == "learned"
            clone.stop()
        self.settle()

    def _has_given_all(self, name):
        sites = self.server.get("/v1/backbone")["sites"]
        return not any(site["waited_for"] for site in sites if site["name"] == name)

    def _a_class(self):
        return self.rng.choice(sorted(self.record.counts()))

    def _ask(self, method, path, **body):
        self.server.http.request(method, f"/v1/{path}", **body).raise_for_status()

    def _replace(self, old, new, to_teach):
        self.record.relabel(old, new)
        self.record.names[self.record.names.index(old)] = to_teach
        self._back_up()  # a restored server needs renames and merges repeated

    def _back_up(self):
        self.backup = self.server.http.get("/v1/backup").content

    def _copy(self, node):
        node.kill()
        copy = shutil.copytree(node.data, self.fleet.folder / f"copy{next(self.record.numbers)}")
        node.start()
        return copy
