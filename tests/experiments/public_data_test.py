"""The converters, on small made-up samples in the published forms."""

import json
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from lab import LabError
from public_data import MATRICES, TRACES, WORKFLOWS, merged, read_infinitehbd, read_lanl

LANL = """A title,,,,
System,nodenum,nodenumz,Prob Started (mm/dd/yy hh:mm),Prob Fixed (mm/dd/yy hh:mm)
19,1024,0,1/1/2000 0:00,1/1/2000 1:00
20,3,3,1/2/2002 9:00,1/2/2002 10:30
20,3,3,1/2/2002 10:00,1/2/2002 11:00
20,5,5,1/1/2002 9:00,1/1/2002 9:01
20,5,5,5/16/2003 8:59,5/16/2003 9:30
20,6,6,5/16/2003 9:00,5/16/2003 9:30
""".replace("\n", "\r\n")


def events(*rows: tuple[str, float, str]) -> str:
    return json.dumps(
        [
            {"node_id": node, "event_time": day, "event_type": f"fault_{edge}", "fault_type": {}}
            for node, day, edge in rows
        ]
    )


class PublicDataTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        environment = mock.patch.dict(os.environ, FORMIC_DATA=folder.name)
        environment.start()
        self.addCleanup(environment.stop)

    def convert(self, trace: str, text: str) -> str:
        (self.folder / TRACES[trace].file.name).write_text(text)
        return TRACES[trace].as_csv()

    def test_outages_of_one_node_merge_if_they_overlap_or_touch(self) -> None:
        outages = [(0, 50, 60), (0, 0, 50), (0, 10, 20), (0, 61, 70), (1, 5, 5)]
        self.assertEqual(merged(outages), [(0, 0, 60), (0, 61, 70), (1, 5, 6)])

    def test_infinitehbd_node_is_down_until_its_last_fault_ends(self) -> None:
        text = events(
            ("b", 1, "start"),
            ("a", 1.0002, "start"),
            ("b", 1.5, "start"),
            ("b", 2, "end"),
            ("a", 2.5, "end"),
            ("b", 3, "end"),
        )
        self.assertEqual(merged(read_infinitehbd(text)), [(0, 86_400, 259_200), (1, 86_417, 216_000)])
        self.assertEqual(
            self.convert("infinitehbd", text), "worker,down_s,up_s\n40,86400,259200\n170,86417,216000\n"
        )

    def test_lanl_is_the_first_500_days_of_system_20(self) -> None:
        self.assertEqual(
            merged(read_lanl(LANL)), [(3, 86_400, 93_600), (5, 0, 60), (5, 43_199_940, 43_201_800)]
        )
        self.assertEqual(len(self.convert("lanl-20", LANL).splitlines()), 4)

    def test_missing_file_says_where_to_get_it_and_where_to_put_it(self) -> None:
        for file in (*MATRICES.values(), *WORKFLOWS.values(), *(trace.file for trace in TRACES.values())):
            with self.subTest(file.name):
                with self.assertRaises(LabError) as caught:
                    file.path()
                self.assertIn(file.url, str(caught.exception))
                self.assertIn(str(self.folder / file.name), str(caught.exception))

    def test_other_content_is_refused(self) -> None:
        for trace in TRACES:
            for text in ("", "<html>\n<p>\nNot found\n", events(("a", 1, "start")), LANL[:-20]):
                with self.subTest(trace, text=text), self.assertRaisesRegex(LabError, "not as published"):
                    self.convert(trace, text)


if __name__ == "__main__":
    unittest.main()
