"""A small internet of network namespaces, with no route anywhere else: public machines, and homes
whose routers do NAT and let nothing in."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from harness import until

# miniupnpd refuses a private or reserved outside address, so these only look public.
OUTSIDE = "11.76.0"
HOME_ADDRESS = "192.168.1.10"  # In every home, as in life.

ROUTER_RULES = """
table inet filter {
  chain miniupnpd {}
  chain prerouting_miniupnpd {}
  chain postrouting_miniupnpd {}
  chain input { type filter hook input priority 0; iifname "wan" drop; }
  chain forward {
    type filter hook forward priority 0; policy drop;
    iifname "lan" accept; ct state established,related accept; jump miniupnpd;
  }
  chain prerouting { type nat hook prerouting priority -100; jump prerouting_miniupnpd; }
  chain postrouting {
    type nat hook postrouting priority 100; jump postrouting_miniupnpd; oifname "wan" masquerade;
  }
}
"""


def has_miniupnpd() -> bool:
    return bool(shutil.which("miniupnpd"))


def _ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True)


class Internet:
    """Its places are named by the caller. The i-th has the outside address OUTSIDE.(i + 1)."""

    def __init__(self, public: list[str], homes: list[str]):
        self._places, self._homes = public + homes, homes
        self._namespaces: list[str] = []
        self._daemons: list[subprocess.Popen[bytes]] = []

    def _name(self, place: str) -> str:
        return f"rumor-{os.getpid()}-{place}"

    def _add(self, place: str) -> str:
        self._namespaces.append(self._name(place))
        _ip(f"netns add {self._name(place)}")
        _ip(f"-n {self._name(place)} link set lo up")
        return self._name(place)

    def _add_home(self, place: str, router: str) -> None:
        home = self._add(place)
        _ip(f"-n {router} link add lan up type veth peer name lan netns {home}")
        _ip(f"-n {router} address add 192.168.1.1/24 dev lan")
        _ip(f"-n {home} link set lan up")
        _ip(f"-n {home} address add {HOME_ADDRESS}/24 dev lan")
        _ip(f"-n {home} route add default via 192.168.1.1")
        script = "echo 1 >/proc/sys/net/ipv4/ip_forward && nft -f -"
        command = [*self.on(f"{place}-router"), "sh", "-c", script]
        subprocess.run(command, input=ROUTER_RULES, text=True, check=True)

    def __enter__(self) -> Internet:
        hub = self._add("internet")
        _ip(f"-n {hub} link add name hub up type bridge")
        for i, place in enumerate(self._places):
            edge = self._add(f"{place}-router" if place in self._homes else place)
            _ip(f"-n {hub} link add p{i} up master hub type veth peer name wan netns {edge}")
            _ip(f"-n {edge} link set wan up")
            _ip(f"-n {edge} address add {self.address(place)}/24 dev wan")
            if place in self._homes:
                self._add_home(place, edge)
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in self._daemons:
            daemon.kill()
            daemon.wait()
        for name in self._namespaces:
            subprocess.run(["ip", "netns", "delete", name])

    def address(self, place: str) -> str:
        return f"{OUTSIDE}.{self._places.index(place) + 1}"

    def on(self, place: str) -> list[str]:
        """The words that run a command there."""
        return ["ip", "netns", "exec", self._name(place)]

    def _ask_router(self, home: str, *command: str) -> str:
        return subprocess.check_output([*self.on(f"{home}-router"), *command], text=True)

    def start_miniupnpd(self, home: str, folder: Path, protocol: str) -> Path:
        """On that home's router, speaking only "upnp" or only "natpmp". Returns its log."""
        settings, log = folder / f"{home}-miniupnpd.conf", folder / f"{home}-miniupnpd.log"
        settings.write_text(
            "ext_ifname=wan\nlistening_ip=lan\nsecure_mode=yes\n"
            "uuid=00000000-0000-0000-0000-000000000001\n"
            f"enable_upnp={'yes' if protocol == 'upnp' else 'no'}\n"
            f"enable_natpmp={'yes' if protocol == 'natpmp' else 'no'}\n"
            "allow 1024-65535 192.168.1.0/24 1024-65535\ndeny 0-65535 0.0.0.0/0 0-65535\n"
        )
        command = ["miniupnpd", "-d", "-f", str(settings), "-P", str(settings.with_suffix(".pid"))]
        with log.open("wb") as output:
            self._daemons.append(
                subprocess.Popen([*self.on(f"{home}-router"), *command], stderr=output)
            )
        port = ":1900" if protocol == "upnp" else ":5351"
        until(lambda: port in self._ask_router(home, "ss", "-uln"), "miniupnpd to listen", 20)
        return log

    def forwards_a_port(self, home: str) -> bool:
        return "dnat" in self._ask_router(home, "nft", "list", "ruleset")
