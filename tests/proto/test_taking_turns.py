import time
from concurrent.futures import ThreadPoolExecutor

from wheeltap_proto.atomic import taking_turns, write_atomically


def test_updates_of_one_file_at_once_lose_nothing(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"")

    def append(letter):
        with taking_turns(path):
            before = path.read_bytes()
            time.sleep(0.02)
            write_atomically(path, before + letter.encode())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, "abcd"))
    assert sorted(path.read_text()) == list("abcd")
