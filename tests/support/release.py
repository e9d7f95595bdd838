"""What each release stored, and the files of the latest one, from which an upgrade starts.

`python -m tests.support.release` prints the folder that holds those files.
"""

import subprocess

from tests.support.programs import CACHE, ROOT

RELEASES = "75268a1", "b7f2f1d"
STORED = ROOT / "tests/release/stored"


def checkout(commit=RELEASES[-1]):
    """The folder with a commit's files, which is made once."""
    folder = CACHE / "releases" / commit
    if not folder.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        assert not archive.returncode, f"this clone lacks {commit}; get it with `git fetch --unshallow`"
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", draft], input=archive.stdout, check=True)
        draft.rename(folder)
    return folder


if __name__ == "__main__":
    print(checkout())
