#!/usr/bin/env python3
"""Runs jobs against a real MinIO. FORMIC_EXAMPLE names the word count example's program.

FORMIC_S3_LARGE_MB=1000 adds a test with an object of that size.
"""

import bz2
import contextlib
import functools
import gzip
import hashlib
import io
import json
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import threading
import unittest
import zipfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from machine import Daemon, Machine, skip, wait_until
from relay import Relay
from store import BUCKET, Store, free_port, texts

ROOT = f"s3://{BUCKET}"
MINIO = shutil.which("minio")
LARGE_MB = int(os.environ.get("FORMIC_S3_LARGE_MB", "0"))
ONE_PART = ["_SUCCESS", "part-00000"]
TWO_PARTS = [*ONE_PART, "part-00001"]
START_UPLOAD = r"POST .*\?uploads="
UPLOAD_PART = r"PUT .*\?partNumber="
FINISH_UPLOAD = r"POST .*\?uploadId="


def some_lines(count: int, seed: int) -> bytes:
    return random.Random(seed).randbytes(count * 50).hex("\n", 50).encode() + b"\n"


def sorted_lines(text: bytes) -> bytes:
    return b"".join(sorted(text.splitlines(keepends=True)))


def counts_of(text: bytes) -> bytes:
    return sorted_lines(b"".join(b"%s\t%d\n" % pair for pair in Counter(text.split()).items()))


class S3Test(unittest.TestCase):
    home: Path
    store: Store
    relay: Relay
    user: Machine
    secrets: list[str]
    # The files that held no secret, each with the time of its last change.
    searched: set[tuple[Path, int]]
    text = some_lines(300, seed=1)

    @classmethod
    def setUpClass(cls) -> None:
        assert MINIO is not None
        scratch = Path(tempfile.mkdtemp(prefix="s3-"))
        cls.addClassCleanup(shutil.rmtree, scratch)
        cls.home = scratch / "home"
        cls.home.mkdir()
        cls.store = Store(MINIO, scratch / "minio")
        cls.addClassCleanup(cls.store.kill)
        cls.store.put("text", cls.text)
        cls.relay = Relay(cls.store.port)
        cls.addClassCleanup(cls.relay.server_close)
        cls.secrets = [cls.store.key_id, cls.store.secret]
        cls.searched = set()
        cls.user = cls.user_with(cls.home)
        cls.addClassCleanup(cls.user.close)
        cls.user.run("cluster", "up", "--workers", "2")

    @classmethod
    def user_with(cls, home: Path, **changes: str) -> Machine:
        """In another home than the class's, each job gets a temporary cluster."""
        user = Machine(home, cls.home)
        user.environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{cls.relay.server_port}"
        user.environment["AWS_ACCESS_KEY_ID"] = cls.store.key_id
        user.environment["AWS_SECRET_ACCESS_KEY"] = cls.store.secret
        user.environment |= changes
        assert user.environment["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
        return user

    def setUp(self) -> None:
        self.relay.reset()
        self.out = self.id().rpartition(".")[2]

    def tearDown(self) -> None:
        wait_until("every upload is finished or aborted", lambda: self.store.upload_count() == 0)
        for path in self.home.rglob("*"):
            # A worker may be clearing its scratch.
            with contextlib.suppress(FileNotFoundError):
                version = (path, path.stat().st_ctime_ns)
                if path.is_file() and version not in self.searched:
                    content = path.read_bytes()
                    self.assertEqual([s for s in self.secrets if s.encode() in content], [], path)
                    self.searched.add(version)

    def refusal(self, *words: str, **changes: str) -> str:
        error = self.user_with(self.home, **changes).run(*words, status=1)
        self.assertEqual([secret for secret in self.secrets if secret in error], [])
        return error

    def job(self, name: str, source: str = "text", reducers: int = 2) -> list[str]:
        return ["run", name, f"{ROOT}/{source}", "-o", f"{ROOT}/{self.out}", "--reducers", str(reducers)]

    def output(self, names: list[str]) -> bytes:
        self.assertEqual(self.store.names(self.out), names)
        return b"".join(self.store.get(f"{self.out}/{name}") for name in names)

    def seen(self, pattern: str) -> list[str]:
        return [request for request in self.relay.requests if re.match(pattern, request)]

    def cut_once(self, actions: dict[str, Callable[[], object]]) -> None:
        """Each action is done, and the reply cut off, at the first request that matches its pattern."""

        def cuts(request: str) -> bool:
            pattern = next((pattern for pattern in actions if re.match(pattern, request)), None)
            if not self.seen("PUT"):
                return False  # The client is still looking at the input.
            if pattern is not None:
                actions.pop(pattern)()
            return pattern is not None

        self.relay.cuts = cuts
        self.addCleanup(lambda: self.assertEqual(list(actions), [], "these requests never came"))

    def test_more_than_a_page_of_objects_with_odd_keys(self) -> None:
        folders = ["a b", "c+d", "100%25", "é ü", "x&y=z?"]
        objects = {f"many/{folders[n % 5]}/n° {n}+%.txt": b"w%d all\n" % (n % 97) for n in range(1020)}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.store.put, objects, objects.values()))
        self.out = "résultat 1+1%20"
        self.user.run(*self.job(os.environ["FORMIC_EXAMPLE"], "many"))
        self.assertEqual(sorted_lines(self.output(TWO_PARTS)), counts_of(b"".join(objects.values())))
        self.assertEqual(len(self.seen("GET .*prefix=many/")), 2)
        self.assertEqual(len(self.seen(f"[A-Z]+ /{BUCKET}/many/")), len(objects))
        writes = self.seen("PUT|POST")
        self.assertEqual(writes[-1], f"PUT /{BUCKET}/{self.out}/_SUCCESS")

    def test_inputs_follow_the_rules_for_files(self) -> None:
        names = [
            "a.txt",
            "a/z",
            "a/_tmp/x",
            "a-b/c/d.txt",
            "b.gz",
            "_hidden/f.txt",
            ".dot.txt",
            "[x]",
            "empty",
        ]
        for name in [*names, *(f"wide/{n}/f" for n in range(34)), "wide/file"]:
            content = b"" if name == "empty" else f"\ufeff{name}".encode()
            content = gzip.compress(content) if name.endswith(".gz") else content
            self.store.put(f"tree/{name}", content)
            (self.home / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / "tree" / name).write_bytes(content)
        self.store.put("tree/bare/", b"")
        self.store.put("tree/a_$folder$", b"")
        (self.home / "tree/bare").mkdir()
        inputs = ["", "a/", "bare", "_hidden", "[x]", "*", "*.txt", "a*/", "*/*/?.txt", "{b.*,a,{a,em}*}"]
        inputs += ["_hidden/*", "wide/*", "wide/*/f", "wide/1[0-2]"]
        for root, out in ((ROOT, "from-s3"), (".", "from-disk")):
            self.user.run(
                "run", "grep", "--param", "pattern=", *(f"{root}/tree/{i}" for i in inputs), "-o", out
            )
        found, wanted = (
            b"".join(part.read_bytes() for part in sorted((self.home / out).iterdir()))
            for out in ("from-s3", "from-disk")
        )
        self.assertEqual(found.splitlines(), wanted.splitlines())
        self.assertTrue(wanted.startswith(b"[x]\na/z\na-b/c/d.txt\na.txt\nb.gz\nwide/0/f\n"))
        self.assertEqual(self.seen("GET .*prefix=tree/wide/33/"), [])
        for source, cause in (("tree/a.t", "does not exist"), ("tree/_h*", "matches no file")):
            self.assertIn(f"{ROOT}/{source} {cause}", self.refusal(*self.job("sort", source)))
        hadoop = [
            "streaming",
            "-input",
            f"{ROOT}/tree/a-b",
            "-output",
            f"{ROOT}/{self.out}",
            "-mapper",
            "cat",
        ]
        self.assertIn("tree/a-b/c is a folder inside", self.user.run(*hadoop, status=5))
        self.assertEqual(self.store.names(self.out), [])

    def test_streaming_with_side_files(self) -> None:
        script = self.home / "map.sh"
        script.write_text(
            "#!/bin/sh\nmkdir $mapreduce_task_output_dir/notes\n"
            "echo $mapreduce_map_input_file $mapreduce_output_fileoutputformat_outputdir"
            " >$mapreduce_task_output_dir/notes/$mapreduce_task_partition\ncat\n"
        )
        script.chmod(0o755)
        self.user.run(
            *("streaming", "-D", "mapreduce.job.maps=2", "-files", "map.sh", "-mapper", "map.sh"),
            *(
                "-reducer",
                "cut -f1",
                "-input",
                f"s3a://{BUCKET}/text",
                "-output",
                f"s3a://{BUCKET}/{self.out}/",
            ),
        )
        note = f"s3a://{BUCKET}/text s3a://{BUCKET}/{self.out}\n"
        found = self.output(["_SUCCESS", "notes/0", "notes/1", "part-00000"])
        self.assertEqual(found.replace(b"\t", b""), 2 * note.encode() + sorted_lines(self.text))

    def test_reducers_share_a_subfolder_of_the_output(self) -> None:
        script = self.home / "reduce.sh"
        script.write_text(
            "#!/bin/sh\nmkdir -p $mapreduce_task_output_dir/ranks/all\n"
            "cut -f1 >$mapreduce_task_output_dir/ranks/all/part-0000$mapreduce_task_partition\n"
        )
        script.chmod(0o755)
        self.user.run(
            *("streaming", "-files", "reduce.sh", "-mapper", "cat", "-reducer", "reduce.sh", "-lazyOutput"),
            *("-numReduceTasks", "2", "-input", f"{ROOT}/text", "-output", f"{ROOT}/{self.out}"),
        )
        found = self.output(["_SUCCESS", "ranks/all/part-00000", "ranks/all/part-00001"])
        self.assertEqual(sorted_lines(found), sorted_lines(self.text))

    def test_the_server_restarts_in_mid_job(self) -> None:
        text = some_lines(180_000, seed=2)  # Two parts of an upload.
        self.store.put("long", text)
        crashes = threading.Semaphore(0)

        def crash() -> None:
            self.store.kill()
            crashes.release()

        self.cut_once({f"GET /{BUCKET}/long": crash, UPLOAD_PART: crash, FINISH_UPLOAD: lambda: None})
        job = self.user.start(*self.job("sort", "long", reducers=1), "--split-size", "5MiB")
        for _ in range(2):
            self.assertTrue(crashes.acquire(timeout=90))
            self.store.start()
        self.assertEqual(job.wait(), 0, job.said())
        self.assertEqual(self.user.json("job", "last")["attempts"]["failed"], 0)
        self.assertTrue(self.output(ONE_PART) == sorted_lines(text))

    def test_the_jobtracker_dies_at_each_step_of_the_commit(self) -> None:
        steps = ["GET .*/state", FINISH_UPLOAD, "PUT .*/_SUCCESS", "DELETE .*/state", "DELETE .*/attempt-"]
        for number, step in enumerate(steps):
            self.out = f"commit-{number}"
            pid = self.user.json("cluster", "status")["jobtracker"]["pid"]
            self.cut_once({step: functools.partial(os.kill, pid, signal.SIGKILL)})
            self.user.run(*self.job("sort"))
            self.assertEqual(self.output(TWO_PARTS), sorted_lines(self.text), step)

    def test_only_the_winning_attempt_becomes_visible(self) -> None:
        def kill_task() -> None:
            self.assertEqual([name for name in self.store.names(self.out) if name[0] != "_"], [])
            os.kill(int((self.home / "pid").read_text()), signal.SIGKILL)

        # The first dies before it learns its upload's id, and the second with a part uploaded.
        self.cut_once({START_UPLOAD: kill_task, UPLOAD_PART: kill_task})
        mapper = "echo $PPID >pid; touch $mapreduce_task_output_dir/$PPID; echo $PPID"
        job = self.user.json("run", "--mapper", mapper, f"{ROOT}/text", "-o", f"{ROOT}/{self.out}")
        self.assertEqual(job["attempts"]["failed"], 2)
        winner = (self.home / "pid").read_text()
        self.assertEqual(self.output([winner.strip(), *ONE_PART]), winner.encode())

    def test_a_failed_job_leaves_nothing(self) -> None:
        def denies(request: str) -> bool:
            if not re.match(r"PUT .*part-00001\?", request):
                return False
            wait_until("the other reducer has uploaded", lambda: self.seen(r"PUT .*part-00000\?"))
            return True

        self.relay.denies = denies
        self.assertIn(f"cannot write {ROOT}/{self.out}/part-00001", self.refusal(*self.job("sort")))
        self.assertEqual((self.store.names(self.out), self.store.upload_count()), ([], 0))

    def test_an_attempt_that_outlives_the_staging_folder_clears_up(self) -> None:
        def remove_staging() -> None:
            for name in self.store.names(self.out):
                self.store.call("DELETE", f"/{BUCKET}/{self.out}/{name}")

        self.cut_once({START_UPLOAD: remove_staging})
        self.assertIn("the job has ended", self.refusal(*self.job("sort", reducers=1)))
        self.assertEqual((self.store.names(self.out), self.store.upload_count()), ([], 0))

    def fail_the_commit(self) -> None:
        self.relay.denies = lambda request: bool(re.match("PUT .*/_SUCCESS|POST .*00001.uploadId", request))
        self.assertIn("the finished results are kept", self.refusal(*self.job("sort")))
        self.assertEqual(self.store.upload_count(), 1)
        self.relay.reset()

    def test_a_failed_commit_is_tried_again(self) -> None:
        self.fail_the_commit()
        self.assertIn("S3 cannot move", self.refusal("rerun", "last", "-o", f"{ROOT}/elsewhere"))
        self.user.run("rerun", "last")
        self.assertEqual(self.output(TWO_PARTS), sorted_lines(self.text))

    def test_a_failed_commit_is_taken_back_when_forgotten(self) -> None:
        self.fail_the_commit()
        self.user.run("forget", "last")
        wait_until("nothing is left", lambda: not self.store.names(self.out))

    def test_kept_files_are_committed_to_s3(self) -> None:
        self.refusal("run", "--mapper", "mkdir taken; cat", f"{ROOT}/text", "-o", "taken")
        self.user.run("rerun", "last", "-o", f"{ROOT}/{self.out}")
        self.assertEqual(self.output(ONE_PART), self.text)

    def test_an_upload_that_is_gone_stops_the_whole_commit(self) -> None:
        def abort_upload() -> None:
            key, _, query = self.seen(r"PUT .*part-00001\?")[0].removeprefix("PUT ").partition("?")
            self.store.call("DELETE", key, {"uploadId": query.partition("uploadId=")[2]})

        self.cut_once({"GET .*/state": abort_upload})
        self.assertIn("part-00001 was removed", self.refusal(*self.job("sort")))
        self.assertEqual(self.seen(FINISH_UPLOAD), [])
        self.user.run("forget", "last")

    def test_what_cannot_be_cleared_up_is_logged(self) -> None:
        self.relay.denies = lambda request: bool(re.match("DELETE .*/state", request))
        self.refusal("run", "--mapper", "false", f"{ROOT}/text", "-o", f"{ROOT}/{self.out}")
        (left,) = self.store.names(self.out)
        staging = f"{ROOT}/{self.out}/{left.removesuffix('/state')}"
        warning = f"leaves {staging} for you to remove"
        logs = list(self.home.rglob("jobtracker.log"))
        wait_until("the log names it", lambda: any(warning in log.read_text() for log in logs))

    def test_a_pipe_is_spooled_in_the_bucket_and_removed(self) -> None:
        pipe = self.home / "pipe"
        os.mkfifo(pipe)
        self.addCleanup(pipe.unlink)
        text = some_lines(180_000, seed=3)
        job = self.user.start("run", "sort", pipe, "-o", f"{ROOT}/{self.out}", "--reducers", "1")
        pipe.write_bytes(text)
        self.assertEqual(job.wait(), 0, job.said())
        self.assertTrue(self.output(ONE_PART) == sorted_lines(text))
        self.assertEqual(len(self.seen("PUT .*/input/.*partNumber")), 2)

        job = self.user.start("run", "sort", pipe, "-o", f"{ROOT}/killed")
        with pipe.open("wb"):
            wait_until("the spool is begun", self.store.upload_count)
            job.stop(signal.SIGKILL)
        wait_until("nothing is left", lambda: not self.store.names("killed"))

    def test_a_single_file_is_joined_from_copies_and_reads(self) -> None:
        text = some_lines(360_000, seed=4)
        self.store.put("longer", text)
        folder, self.out = self.out, f"{self.out}/all é+"
        mapper = "cat; cd $mapreduce_task_output_dir; mkdir _rejected; echo bad >_rejected/$mapreduce_task_partition"
        inputs = [f"{ROOT}/text", f"{ROOT}/longer"]
        flags = ["-o", f"{ROOT}/{self.out}", "--single-file", "--split-size", "1GiB"]
        self.user.run("run", "--mapper", mapper, *inputs, *flags)
        self.assertEqual(self.store.names(folder), ["all é+", "all é+._rejected/0", "all é+._rejected/1"])
        self.assertTrue(self.store.get(self.out) == self.text + text)
        self.assertEqual(len(self.seen("GET .*/part-00001$")), 2)  # The server copies its middle.
        self.assertIn("already exists", self.refusal(*self.job("sort"), "--single-file"))

        self.user.run(*self.job("sort"), "--single-file", "--overwrite", "--compress", "gzip")
        self.assertEqual(self.store.names(folder), ["all é+"])
        self.assertEqual(gzip.decompress(self.store.get(self.out)), sorted_lines(self.text))

    def test_overwriting_replaces_only_what_a_job_wrote(self) -> None:
        self.user.run(*self.job("sort", reducers=3))
        out = f"{ROOT}/{self.out}"
        self.refusal("run", "--mapper", "false", out, "-o", out, "--overwrite", "--max-attempts", "1")
        self.assertEqual(self.output([*TWO_PARTS, "part-00002"]), sorted_lines(self.text))

        mine = f"{self.out}/part-00003"
        self.store.put(mine, b"mine")
        self.assertIn(
            f"{mine} is not a file as a job wrote it", self.refusal(*self.job("sort"), "--overwrite")
        )
        self.store.call("DELETE", f"/{BUCKET}/{mine}")
        self.relay.reset()
        self.cut_once({START_UPLOAD: lambda: self.store.put(mine, b"mine")})
        self.assertIn("results are kept", self.refusal(*self.job("wordcount", self.out, 1), "--overwrite"))
        self.assertEqual((self.store.get(mine), self.store.get(f"{self.out}/_SUCCESS")), (b"mine", b""))
        self.store.call("DELETE", f"/{BUCKET}/{mine}")
        self.user.run("rerun", "last")
        self.assertEqual(self.output(ONE_PART), counts_of(self.text))

    def test_the_jobtracker_dies_at_each_step_of_replacing(self) -> None:
        def die_at(step: str, *words: str) -> None:
            pid = self.user.json("cluster", "status")["jobtracker"]["pid"]
            self.cut_once({step: functools.partial(os.kill, pid, signal.SIGKILL)})
            self.user.run(*words, "--overwrite")

        for step in ["DELETE .*/_SUCCESS", FINISH_UPLOAD, "DELETE .*/part-00002$"]:
            self.user.run(*self.job("wordcount", reducers=3), "--overwrite")
            die_at(step, *self.job("sort"))
            self.assertEqual(self.output(TWO_PARTS), sorted_lines(self.text), step)
        self.out = "joined/one"
        for step in [
            r"POST .*/one\?uploads",
            r"PUT .*/one\?part",
            r"POST .*/one\?uploadId",
            "DELETE .*/part-00000$",
        ]:
            self.store.put(self.out, b"old")
            die_at(step, *self.job("sort"), "--single-file")
            self.assertEqual(self.store.names("joined"), ["one"], step)
            self.assertEqual(self.store.get(self.out), sorted_lines(self.text), step)

    def test_a_single_file_is_forgotten_or_committed_again_as_one(self) -> None:
        self.out = "kept/one"
        self.relay.denies = lambda request: bool(re.match(f"POST .*/{self.out}.uploadId", request))
        self.refusal(*self.job("sort"), "--single-file")
        self.user.run("forget", "last")
        wait_until("nothing is left", lambda: not self.store.names("kept"))
        self.assertIn("results are kept", self.refusal(*self.job("sort"), "--single-file"))
        self.relay.reset()
        self.user.run("rerun", "last")
        self.assertEqual(self.store.get(self.out), sorted_lines(self.text))

    def start_stuck_job(self, user: Machine) -> Daemon:
        """One of its two maps has uploaded its part, and the other waits for the file `go`."""
        (self.home / "go").unlink(missing_ok=True)
        mapper = "cat; [ $mapreduce_task_partition = 0 ] || until [ -e go ]; do sleep 0.05; done"
        words = ["run", "--mapper", mapper, f"{ROOT}/text", f"{ROOT}/text", "-o", f"{ROOT}/{self.out}"]
        job = user.start(*words)
        wait_until("a part is uploaded", lambda: self.seen(UPLOAD_PART) or job.process.poll() is not None)
        self.assertGreater(self.store.upload_count(), 0)
        return job

    def test_a_killed_job_leaves_nothing(self) -> None:
        job = self.start_stuck_job(self.user)
        self.assertIn("another job is writing it", self.refusal(*self.job("sort")))
        self.assertNotEqual(job.stop(signal.SIGINT), 0)
        self.assertEqual((self.store.names(self.out), self.store.upload_count()), ([], 0))

    def test_a_temporary_cluster_clears_up_after_its_killed_client(self) -> None:
        job = self.start_stuck_job(self.user_with(self.home / "other"))
        job.stop(signal.SIGKILL)
        wait_until("the staging folder is gone", lambda: not self.store.names(self.out))

    def test_side_files_that_an_earlier_release_recorded(self) -> None:
        job = self.start_stuck_job(self.user)
        staging = f"{self.out}/{self.store.names(self.out)[0].partition('/')[0]}"
        key = f"/{BUCKET}/{self.out}/note"
        (upload,) = texts(self.store.call("POST", key, {"uploads": ""}), "UploadId")
        self.store.call("PUT", key, {"partNumber": "1", "uploadId": upload}, b"kept")
        etag = hashlib.md5(b"kept").hexdigest()
        self.store.put(f"{staging}/attempt-999999", f"formic-staging 1\nnote {upload} {etag}\n".encode())
        self.store.put(f"{staging}/side-0", b"formic-staging 1\n999999\n")
        (self.home / "go").touch()
        self.assertEqual(job.wait(), 0, job.said())
        self.assertEqual(self.store.get(f"{self.out}/note"), b"kept")

    def test_the_commit_replaces_nothing(self) -> None:
        job = self.start_stuck_job(self.user)
        self.store.put(f"{self.out}/part-00000", b"theirs")
        (self.home / "go").touch()
        self.assertEqual(job.wait(), 1)
        self.assertIn("already exists", job.said())
        self.user.run("forget", "last")
        wait_until("the staging folder is gone", lambda: len(self.store.names(self.out)) == 1)
        self.assertEqual(self.output(["part-00000"]), b"theirs")

    def test_an_object_that_is_replaced_in_mid_job(self) -> None:
        self.store.put("changing", b"old\n")
        self.cut_once({"PUT .*/state": lambda: self.store.put("changing", b"new\n")})
        self.assertIn(f"{ROOT}/changing has been replaced", self.refusal(*self.job("sort", "changing", 1)))
        self.assertEqual(self.store.names(self.out), [])

    def test_mistakes_are_refused_before_there_is_a_job(self) -> None:
        jobs = self.user.json("jobs")
        (self.home / "local").write_bytes(self.text)
        self.store.put("taken/file", b"")
        for root, changes, cause in (
            ("s3://absent", {}, "the bucket does not exist"),
            (ROOT, {"AWS_ACCESS_KEY_ID": "stranger"}, "does not know the access key"),
            (ROOT, {"AWS_SECRET_ACCESS_KEY": "guess"}, "the secret key is wrong"),
            (ROOT, {"AWS_SESSION_TOKEN": "guess"}, "the session token is wrong"),
            (f"s3://id:{self.store.secret}@{BUCKET}", {}, "write s3://BUCKET/KEY"),
        ):
            for source, out in ((f"{root}/text", "unused"), ("local", f"{root}/unused")):
                self.assertIn(cause, self.refusal("run", "sort", source, "-o", out, **changes))
        for out, cause in (("taken", "already exists"), ("text", "already exists"), ("", "a whole bucket")):
            self.assertIn(cause, self.refusal("run", "sort", "local", "-o", f"{ROOT}/{out}"))
        nobody = f"http://127.0.0.1:{free_port()}"
        self.assertIn(f"gave up on {nobody}", self.refusal(*self.job("sort"), AWS_ENDPOINT_URL=nobody))
        self.assertEqual(self.seen("PUT"), [])
        self.relay.reset()
        error = self.refusal(*self.job("sort"), AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
        self.assertIn("set AWS_ACCESS_KEY_ID", error)
        self.assertEqual((self.relay.requests, self.user.json("jobs")), ([], jobs))

    def test_a_profile_with_a_session_token(self) -> None:
        key_id, secret, token = self.store.session()
        self.secrets.extend([key_id, secret, token])
        profiles = self.home.parent / "credentials"
        profiles.write_text(
            f"\ufeff# Pasted from the console\r\n[lab]\r\naws_access_key_id={key_id}\r\n"
            f"aws_secret_access_key={secret}\r\naws_session_token={token}\r\n"
        )
        changes = {"AWS_SHARED_CREDENTIALS_FILE": "../credentials", "AWS_PROFILE": "lab"}
        changes |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
        self.user_with(self.home / "other", **changes).run(*self.job("sort"))
        self.assertEqual(self.output(TWO_PARTS), sorted_lines(self.text))

    def user_with_profile(self, name: str, profile: Path) -> Machine:
        changes = {"AWS_CONFIG_FILE": str(profile), "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
        return self.user_with(self.home / name, **changes)

    def test_keys_that_expire_at_each_step_are_renewed(self) -> None:
        profile, answer = self.home.parent / "renewed", self.home.parent / "the key.json"
        lock = threading.Lock()
        steps: list[str] = []
        present = [""]

        def issue() -> None:
            key_id, secret, token = self.store.session()
            self.secrets.extend([key_id, secret, token])
            present[0] = key_id
            key = {"AccessKeyId": key_id, "SecretAccessKey": secret, "SessionToken": token}
            answer.write_text(json.dumps({"Version": 1, "Expiration": "2100-01-01T00:00:00Z", **key}))
            keys = f"aws_access_key_id={key_id}\naws_secret_access_key={secret}\naws_session_token={token}"
            setting = keys if self.out == "by-file" else f'credential_process = "cat" "{answer}"'
            profile.write_text(f"[default]\n{setting}\n")

        def expires(request: str, key_id: str) -> bool:
            with lock:
                if steps and re.match(steps[0], request):
                    steps.pop(0)
                    issue()
                return key_id != present[0]

        self.relay.expires = expires
        for self.out in ("by-file", "by-process"):
            steps += ["HEAD .*/text", "PUT .*/state", "GET .*/text", UPLOAD_PART, "GET .*/state"]
            steps += [FINISH_UPLOAD, "PUT .*/_SUCCESS", "DELETE .*/state"]
            issue()
            job = self.user_with_profile("other", profile).json(*self.job("sort", reducers=1))
            self.assertEqual((job["attempts"]["failed"], steps), (0, []))
            self.assertEqual(self.output(ONE_PART), sorted_lines(self.text))

    def test_a_commit_whose_key_expires_for_good_keeps_its_results(self) -> None:
        self.relay.expires = lambda request, key_id: bool(self.seen(FINISH_UPLOAD))
        self.assertRegex(self.refusal(*self.job("sort")), "(?s)has expired.*the finished results are kept")
        self.relay.reset()
        self.user.run("rerun", "last")
        self.assertEqual(self.output(TWO_PARTS), sorted_lines(self.text))

    def test_a_commit_that_is_refused_its_first_request_keeps_its_results(self) -> None:
        refused: list[str] = []

        def expires(request: str, key_id: str) -> bool:
            if refused or not re.match("GET .*/state", request):
                return False
            refused.append(request)
            return True

        self.relay.expires = expires
        for out, user in (("lasting", self.user), ("temporary", self.user_with(self.home / "other"))):
            self.out = out
            refused.clear()
            self.assertIn("the finished results are kept", user.run(*self.job("sort"), status=1))
            user.run("rerun", "last")
            self.assertEqual(self.output(TWO_PARTS), sorted_lines(self.text))

    def test_a_bucket_with_object_lock(self) -> None:
        self.store.make_locked_bucket("locked")
        self.user.run("run", "sort", f"{ROOT}/text", "-o", "s3://locked/out", "--reducers", "1")
        self.assertEqual((self.store.names("out", "locked"), self.relay.unchecked), (ONE_PART, []))
        self.assertEqual(self.store.call("GET", "/locked/out/part-00000"), sorted_lines(self.text))
        self.assertIn(b"COMPLIANCE", self.store.call("GET", "/locked/out/part-00000", {"retention": ""}))

    def test_packed_objects_are_known_by_content_and_cut(self) -> None:
        parts = [some_lines(9000, seed=number) for number in range(6)]
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as members:
            for number, text in enumerate(parts):
                members.writestr(f"day/{number}", text)
        joined = b"".join(map(gzip.compress, parts))
        objects = {"a.zip": archive.getvalue(), "b.gz": joined, "c.bz2": bz2.compress(b"".join(parts), 1)}
        for name, stored in (objects | {"unnamed": joined}).items():
            self.out = f"unpacked-{name}"
            self.store.put(f"packed/{name}", stored)
            self.user.run(*self.job("sort", f"packed/{name}"), "--split-size", str(len(stored) // 2))
            self.assertEqual(self.output(TWO_PARTS), sorted_lines(b"".join(parts)))
            maps = self.user.json("job", "last")["stages"][0]["done"]
            self.assertEqual(maps > 1, name in objects, name)

    def test_a_table_is_cut_between_rows(self) -> None:
        header, rows = b"id,note\n", b"".join(b'%d,"a ""b"",\n9,c\n"\n' % n for n in range(20_000))
        self.store.put("table.csv", header + rows)
        self.store.put("wide.csv", header + rows + b"1,2,3\n")
        job = ["run", "--format", "csv", "--mapper", "tail -n +2", "--split-size", "250KiB"]
        self.user.run(*job, f"{ROOT}/table.csv", "-o", f"{ROOT}/{self.out}")
        self.assertEqual(self.output(TWO_PARTS), rows)
        error = self.refusal(*job, f"{ROOT}/wide.csv", "-o", f"{ROOT}/{self.out}-wide")
        self.assertIn(f"line 60002 of {ROOT}/wide.csv has 3 fields", error)

    def test_bad_records_are_kept_and_a_map_s_input_is_printed(self) -> None:
        rows = [b"key,value\n"] + [b"k,%d\n" % number for number in range(2000)]
        self.store.put("faulty", b"".join([*rows, b"k,oops\n"]))
        job = ("--format", "csv", "--mapper", "awk '/oops/ { exit 1 } NR > 1'", "--skip-bad", "1")
        for reducers in ("0", "1"):
            self.out = f"mended-{reducers}"
            places = (f"{ROOT}/faulty", "-o", f"{ROOT}/{self.out}")
            self.user.run("run", *job, *places, "--split-size", "7000", "--reducers", reducers)
            kept = self.store.get(f"{self.out}/_rejected/map-00001").decode()
            self.assertTrue(kept.endswith(f"{ROOT}/faulty:2002\tthe mapper exited with status 1\tk,oops\n"))
        self.assertEqual(self.store.get(f"{self.out}/part-00000"), b"".join(sorted(rows[1:])))
        printed = self.user.attempt("input", "last", "--task", "1").stdout
        self.assertRegex(printed, r"^key,value\n(k,\d+\n)+k,oops\n$")

        self.out = "mended-rows"
        self.store.put("wide", b"".join([*rows, b"k,1,2\n"]).replace(b"key,value", b"customer,cents"))
        totals = os.path.join(os.path.dirname(os.environ["FORMIC_EXAMPLE"]), "totals")
        self.user.run(*self.job(totals, "wide", 1), "--skip-bad", "1")
        self.assertEqual(self.store.get(f"{self.out}/part-00000"), b"k\t%d\n" % sum(range(2000)))
        self.assertTrue(self.store.get(f"{self.out}/_rejected/map-00000").endswith(b"\tk,1,2\n"))

    def test_a_mapper_of_whole_files_gets_a_local_copy(self) -> None:
        stored = gzip.compress(self.text)
        self.store.put("whole/photo.gz", stored)
        mapper = 'echo ${FORMIC_INPUT_FILE##*/} $mapreduce_map_input_file $(md5sum <"$FORMIC_INPUT_FILE")'
        places = (f"{ROOT}/whole", "-o", f"{ROOT}/{self.out}")
        self.user.run("run", "--format", "files", "--mapper", mapper, *places)
        expected = f"photo.gz {ROOT}/whole/photo.gz {hashlib.md5(stored).hexdigest()} -\n"
        self.assertEqual(self.output(ONE_PART), expected.encode())

    def test_objects_with_a_content_encoding_are_unpacked_once_and_whole(self) -> None:
        parts = {name: some_lines(count, seed=count) for name, count in (("a", 900), ("b.gz", 80), ("c", 2))}
        for name, text in parts.items():
            self.store.put(f"encoded/{name}", gzip.compress(text), "gzip")
        self.store.put("mislabelled", self.text, "gzip")
        whole = sorted_lines(b"".join(parts.values()))
        small = ("--split-size", "8KiB")
        for number, transcodes in enumerate((None, lambda path: self.store.call("GET", path))):
            self.relay.reset()
            self.relay.transcodes = transcodes
            self.out = f"encoded-{number}"
            self.user.run(*self.job("sort", "encoded"), *small)
            self.assertEqual(self.output(TWO_PARTS), whole)
            self.assertNotEqual(self.store.get(f"{self.out}/part-00001"), b"")
            self.assertEqual(self.seen("HEAD .*/encoded/"), [])
            self.out = f"counted-{number}"
            job = ("-input", f"{ROOT}/encoded/a", "-output", f"{ROOT}/{self.out}", "-mapper", "wc -l")
            result = self.user.attempt("streaming", "-D", "mapreduce.job.maps=4", *job)
            self.assertEqual(self.output(ONE_PART), b"900\t\n")
            self.assertNotIn("gzip", result.stderr)
        self.relay.reset()
        self.out = "as-it-is"
        self.user.run(*self.job("sort", "mislabelled"), *small)
        self.assertEqual(self.output(TWO_PARTS), sorted_lines(self.text))

    def test_a_cluster_with_no_credentials_does_not_block_the_output(self) -> None:
        keyless = self.user_with(self.home / "keyless", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
        self.addCleanup(keyless.close)
        keyless.run("cluster", "up", "--workers", "1")
        error = self.user_with(self.home / "keyless").run(*self.job("sort"), status=1)
        self.assertIn("A cluster's daemons need them too", error)
        self.assertEqual((self.store.names(self.out), keyless.json("jobs")), ([], []))

    def test_a_jobtracker_with_the_wrong_key_takes_no_job(self) -> None:
        wrong = self.user_with(self.home / "wrong", AWS_SECRET_ACCESS_KEY="guess")
        self.addCleanup(wrong.close)
        wrong.run("cluster", "up", "--workers", "1")
        error = self.user_with(self.home / "wrong").run(*self.job("sort"), "--detach", status=1)
        self.assertRegex(error, "the JobTracker cannot use the output: .*the secret key is wrong")
        self.assertEqual((self.store.names(self.out), wrong.json("jobs")), ([], []))

    def test_a_worker_with_no_key_is_passed_over(self) -> None:
        keyless = self.user_with(self.home, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
        worker = keyless.start("tasktracker", "--name=keyless")
        self.addCleanup(worker.stop)
        wait_until("it has joined", lambda: "keyless" in self.user.workers())
        job = self.user.json(*self.job("sort"), "--split-size=4KiB", "--policy=fifo")
        self.assertEqual((job["attempts"]["failed"], self.output(TWO_PARTS)), (0, sorted_lines(self.text)))
        self.assertIn("cannot use S3", worker.said())

    def test_a_worker_with_the_wrong_key_is_passed_over(self) -> None:
        user = self.user_with(self.home / "mixed")
        self.addCleanup(user.close)
        user.run("cluster", "up", "--workers", "0")
        wrong = self.user_with(self.home / "mixed", AWS_SECRET_ACCESS_KEY="guess")
        worker = wrong.start("tasktracker", "--name=wrong")
        self.addCleanup(worker.stop)
        wait_until("it has joined", user.workers)
        self.assertRegex(user.run(*self.job("sort"), status=1), "cannot use S3: .*the secret key is wrong")

        user.start("tasktracker", "--name=right")
        wait_until("both have joined", lambda: len(user.workers()) == 2)
        for out in (f"{ROOT}/{self.out}", "local-output"):
            refusals = worker.said().count("cannot use S3")
            job = user.json("run", "sort", f"{ROOT}/text", "-o", out, "--split-size=4KiB", "--policy=fifo")
            self.assertEqual((job["attempts"]["failed"], job["attempts"]["lost"]), (0, 0))
            self.assertGreater(worker.said().count("cannot use S3"), refusals)

    def test_few_open_files(self) -> None:
        lines = [b"%03d\n" % number for number in range(60)]
        for line in lines:
            self.store.put(f"few/{line.decode().strip()}", line)
        user = Machine(self.home / "other", self.home, ["prlimit", "--nofile=64"])
        user.environment = self.user_with(self.home / "other").environment
        job = user.json(*self.job("sort", "few"), "--workers", "2")
        self.assertEqual((job["attempts"]["failed"], job["attempts"]["lost"]), (0, 0))
        self.assertEqual(self.output(TWO_PARTS), b"".join(lines))

    def test_tasks_do_not_get_the_submitter_s_proxy(self) -> None:
        proxy = f"http://name:password@127.0.0.1:{free_port()}"
        submitter = self.user_with(self.home, https_proxy=proxy)
        mapper = 'echo "[$https_proxy]"'
        submitter.run("run", "--mapper", mapper, f"{ROOT}/text", "-o", f"{ROOT}/{self.out}")
        self.assertEqual(self.output(ONE_PART), b"[]\n")
        self.secrets.append(proxy)

    def test_hadoop_s_settings_for_s3_are_not_ignored_in_silence(self) -> None:
        job = ("-input", f"{ROOT}/text", "-output", f"{ROOT}/{self.out}", "-mapper", "cat")
        for name in ("fs.s3a.endpoint", "fs.s3a.server-side-encryption.key"):
            result = self.user.attempt("streaming", "-D", f"{name}=x", *job)
            self.assertIn(f"{name} is not supported", result.stderr)
            self.assertEqual(self.store.names(self.out), [])
        result = self.user.attempt("streaming", "-D", "fs.s3a.threads.max=9", *job)
        self.assertIn("fs.s3a.threads.max has no effect", result.stderr)
        self.assertEqual(result.returncode, 0)

    @unittest.skipUnless(LARGE_MB, "FORMIC_S3_LARGE_MB is not set")
    def test_a_large_object(self) -> None:
        text = b"".join(some_lines(10_000, seed) for seed in range(LARGE_MB))
        self.store.put("large", text)
        direct = f"http://127.0.0.1:{self.store.port}"
        words = [*self.job("sort", "large"), "--memory", "128MiB", "--workers", "2"]
        user = self.user_with(self.home / "other", AWS_ENDPOINT_URL=direct)
        job = user.json(*words)
        peak_mib = max(task["peak_memory_bytes"] for task in user.json("tasks", "last")) >> 20
        print(f"sorted {len(text)} bytes in {job['elapsed_s']} s and {peak_mib} MiB a task", file=sys.stderr)
        found = hashlib.sha256(self.output(TWO_PARTS)).digest()
        self.assertEqual(found, hashlib.sha256(sorted_lines(text)).digest())


if __name__ == "__main__":
    if MINIO is None:
        skip("there is no `minio` on PATH; conda-forge's minio-server has it")
    unittest.main()
