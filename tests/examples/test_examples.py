import contextlib
import re

from tests.support.processes import ROOT, Party, link_flags
from vfl import story


def script(name, *arguments, **options):
    return Party(arguments, program=[ROOT / "examples" / name], **options)


def test_make_tables_writes_three_tables_and_replaces_none(tmp_path):
    with script("make_tables.py", cwd=tmp_path) as first:
        first.finish().ok()
    assert {path.stem for path in tmp_path.iterdir()} == {"hotpot", "bubble_tea", "gym"}
    with script("make_tables.py", cwd=tmp_path) as second:
        assert "here already" in second.finish().stderr


def test_three_scripts_train_and_predict(tmp_path):
    story.write_tables(tmp_path, people=1300)
    (*listen, _, code), connect = link_flags()
    with contextlib.ExitStack() as stack:
        parties = [
            script("hotpot.py", *listen, "--partners", 2, cwd=tmp_path, env={"VFL_CODE": code}),
            script("bubble_tea.py", *connect, cwd=tmp_path),
            script("gym.py", *connect, cwd=tmp_path),
        ]
        for party in parties:
            stack.enter_context(party)
        hotpot, tea, gym = (party.finish().ok().stdout for party in parties)

    alone, together = map(float, re.search(r"alone (\S+), together (\S+)", hotpot).groups())
    assert 0.65 < together != alone
    assert re.search(r"\+0\.\d\d  evening_share", tea)
    assert f"Of {gym.split()[0]} shared diners" in hotpot
    assert len(list(tmp_path.glob("*/report.html"))) == 3
