"""What `cmake --install` and the Debian package put on a machine."""

import re
import shlex
import shutil
import subprocess

import pytest
from harness import ROOT, RUMOR, clean_environment, rumor

pytestmark = [pytest.mark.no_asan, pytest.mark.xdist_group("install")]


def output(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def flags():
    """Each command's flags, by a looser reading of the help than the scripts make."""
    listing = rumor("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    found = {c: set(re.findall(r"^\s+(--\S+)", rumor(c, "--help").stdout, re.M)) for c in commands}
    table = re.findall(r'\] = \{"([a-z-]+)",', (ROOT / "node/settings/flags.c").read_text())
    assert set().union(*found.values()) == {f"--{name}" for name in table}
    return found


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", RUMOR.parent, "--prefix", folder)
    return folder


def test_the_man_page_is_sound_and_has_each_commands_flags(prefix, flags):
    page = prefix / "share/man/man1/rumor.1"
    assert output("mandoc", "-Tlint", "-Wwarning", page) == ""
    text = re.sub(".\b", "", output("mandoc", "-Tascii", page))
    sections = dict(re.findall(r"^   rumor (\w+).*\n((?:\n|    .*\n)*)", text, re.M))
    assert {c: set(re.findall(r"^ {7}(--\S+)", s, re.M)) for c, s in sections.items()} == flags
    assert "3 refused" in text


BASH = """
source "$PREFIX/share/bash-completion/completions/rumor"
read -ra COMP_WORDS <<<"$LINE"
[[ $LINE = *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_rumor rumor "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\n' "${COMPREPLY[@]}"
"""
FISH = 'source $PREFIX/share/fish/vendor_completions.d/rumor.fish; complete -C "$LINE"'
# zsh completes only on a terminal. This notes the words that its completion system offers there.
ZSH_SETUP = """
fpath+=($PREFIX/share/zsh/site-functions); autoload compinit; compinit -u -d $HOME/dump
compadd() {
    local -a offered
    (( ${@[(I)-[ODA]]} )) || { builtin compadd -O offered "$@"; print -l -- $offered >>offers }
    builtin compadd "$@"
}
finish() { zle complete-word; exit }; zle -N finish; bindkey ^T finish; BUFFER=
"""
ZSH = """
zmodload zsh/zpty; print -r -- $SETUP >setup; : >offers
zpty shell zsh -fi
zpty -w shell 'source ./setup; print READY$?'; zpty -r shell seen '*READY0*'
zpty -wn shell "$LINE"$'\\x14'; zpty -r shell >/dev/null; cat offers
"""


@pytest.mark.parametrize("shell", ["bash", "fish", "zsh"])
def test_a_shell_completes_commands_and_their_flags(prefix, flags, tmp_path, shell):
    def complete(line):
        variables = {"PREFIX": str(prefix), "LINE": line, "HOME": str(tmp_path), "SETUP": ZSH_SETUP}
        env = clean_environment(variables)
        env["PATH"] = f"{prefix}/bin:{env['PATH']}"
        script = {"bash": BASH, "fish": FISH, "zsh": ZSH}[shell]
        offers = output(shell, "-c", script, env=env, cwd=tmp_path).splitlines()
        return {offer.split()[0] for offer in offers if offer}

    assert complete("rumor ") - {"--help", "--version"} == set(flags)
    for command in ("run", "keygen"):
        assert complete(f"rumor {command} --") == flags[command] | {"--help"}
    assert complete("rumor run --no-listen --wai") == {"--wait-for"}
    assert complete("rumor run --epochs ") == set()


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The unpacked files, with the control files in DEBIAN."""
    folder = tmp_path_factory.mktemp("package")
    output("dpkg-shlibdeps", "--version")
    deb = output(ROOT / "deploy/debian/pack", RUMOR.parent, folder).strip()
    output("dpkg-deb", "--raw-extract", deb, folder / "root")
    return folder / "root"


def test_the_package_names_its_libraries_and_protects_the_config_file(package):
    control = (package / "DEBIAN/control").read_text()
    assert re.search(r"^Depends: .*libzmq5", control, re.M) and not re.search("@[A-Z]+@", control)
    assert (package / "DEBIAN/conffiles").read_text().split() == ["/etc/rumor/rumor.conf"]
    output("md5sum", "--check", "DEBIAN/md5sums", cwd=package)


def test_the_config_files_examples_make_a_job(package, cluster, tmp_path):
    config = tmp_path / "rumor.conf"
    config.write_text(re.sub(r"(?m)^#(?=\w)", "", (package / "etc/rumor/rumor.conf").read_text()))
    founder = cluster.start("a", wait_for=2)
    joiner = cluster.start("b", config=config, seed=founder.address, http="127.0.0.1:0")
    assert joiner.wait("member", peer="a")


def test_the_unit_is_valid_hardened_and_leaves_gpus_in_reach(package, tmp_path):
    text = (package / "lib/systemd/system/rumor.service").read_text()
    unit = tmp_path / "rumor.service"
    unit.write_text(text.replace("/usr/bin/rumor", shlex.quote(str(package / "usr/bin/rumor"))))
    output("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    output("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)
    settings = set(re.findall(r"^(\w+)=", text, re.M))
    hiding = {"PrivateDevices", "DevicePolicy", "DeviceAllow", "ProtectClock", "ProcSubset"}
    assert not settings & {*hiding, "MemoryDenyWriteExecute"}
