"""What a user installs. `make bench-install` goes on to install it and run it."""

import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package_and_no_other(tmp_path):
    wheel = pytest.importorskip("hatchling.builders.wheel", reason="needs hatchling")
    [built] = wheel.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(built) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
        [scripts] = (name for name in archive.namelist() if name.endswith("entry_points.txt"))
        assert b"etude = etude.cli:main" in archive.read(scripts)
    source = ROOT / "src"
    files = (path for path in source.glob("etude/**/*") if "__pycache__" not in path.parts)
    assert names == {path.relative_to(source).as_posix() for path in files if path.is_file()}
    assert {Path(name).suffix for name in names} >= {".md", ".html", ".css", ".js", ".typed"}
