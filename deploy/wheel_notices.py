"""wheel_notices.py TREE: adds to an unpacked wheel the notices of the libraries that auditwheel has
put in it. They come from the Debian packages that the libraries were copied from."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

# By source package: the terms of the library itself, where its tools or manuals have others. Each
# allows a copy as a shared library beside a program under any licence. Any other stops the build.
TERMS = {
    "blis": "BSD-3-Clause",
    "bzip2": "bzip2-1.0.6",
    "e2fsprogs": "MIT-style, for libcom_err",
    "gcc": "GPL-3.0-or-later WITH GCC-exception-3.1",
    "gmp": "LGPL-3.0-or-later",
    "gnutls28": "LGPL-2.1-or-later",
    "jansson": "MIT",
    "keyutils": "LGPL-2.0-or-later",
    "krb5": "MIT-style and BSD-style",
    "libbsd": "BSD-style, ISC and MIT",
    "libexif": "LGPL-2.1-or-later",
    "libffi": "MIT",
    "libidn2": "LGPL-3.0-or-later",
    "libjpeg-turbo": "IJG, BSD-3-Clause and Zlib",
    "libmd": "BSD-style and ISC",
    "libmicrohttpd": "LGPL-2.1-or-later",
    "libpgm": "LGPL-2.1",
    "libpng1.6": "libpng",
    "libsodium": "ISC",
    "libtasn1-6": "LGPL-2.1-or-later",
    "libunistring": "LGPL-3.0-or-later",
    "libuv1": "MIT",
    "libzip": "BSD-3-Clause",
    "msgpack-c": "BSL-1.0",
    "nettle": "LGPL-3.0-or-later",
    "norm": "BSD-style",
    "openssl": "Apache-2.0",
    "p11-kit": "BSD-3-Clause",
    "pcre2": "BSD-3-Clause",
    "utf8proc": "MIT and Unicode",
    "zeromq3": "LGPL-3.0-or-later with a linking exception; MPL-2.0 from version 4.3.5",
}
COMMON = Path("/usr/share/common-licenses")
ALWAYS = {"GPL-2", "GPL-3"}  # The LGPL's texts refer to these.
PREFACE = """\
This wheel holds the shared libraries below, in rumor.libs/. Each is a distribution's own build, of
which only the name and the search path were changed. You may replace one with another build of the
same interface, under the same file name. `apt-get source NAME=VERSION` fetches its source.

Each library's notice is in NAME.copyright, and the licences that those refer to are beside them.
This software is based in part on the work of the Independent JPEG Group. It includes software
written and developed by Code 5520, and by Brian Adamson and Joe Macker, of the Naval Research
Laboratory (NRL); by the Computer Systems Engineering Group at Lawrence Berkeley Laboratory; by the
University of California, Berkeley and its contributors; by the NetBSD Foundation, Inc. and its
contributors; and by Niels Provos.
"""


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


def package_of(library: Path) -> str:
    """auditwheel puts a hash in each name, before the first dot."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    triplet = output("gcc", "-print-multiarch")
    return output("dpkg-query", "--search", f"*/lib/{triplet}/*{name}").partition(": ")[0]


def main(tree: Path) -> None:
    folder = next(tree.glob("*.dist-info")) / "licenses"
    folder.mkdir(exist_ok=True)
    lines, cited = [PREFACE], set(ALWAYS)
    for library in sorted((tree / "rumor.libs").iterdir()):
        package = package_of(library)
        fields = "${source:Package} ${source:Version}"
        source, version = output("dpkg-query", "--show", "--showformat", fields, package).split()
        if not (terms := TERMS.get(re.sub(r"^gcc-\d+$", "gcc", source))):
            sys.exit(f"{library.name} is from {source}: read its licence, and add it to {__file__}")
        notice = Path("/usr/share/doc", package.partition(":")[0], "copyright").read_bytes()
        (folder / f"{source}.copyright").write_bytes(notice)
        cited.update(re.findall(rf"{COMMON}/([\w.-]*\w)", notice.decode(errors="replace")))
        lines.append(f"{library.name}\n    {source}={version}\n    {terms}")
    for name in cited:
        if (COMMON / name).exists():
            shutil.copyfile(COMMON / name, folder / name)
    (folder / "NOTICE").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
