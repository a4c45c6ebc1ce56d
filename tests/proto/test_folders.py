import stat

from wheeltap_proto.folders import claim_folder


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_folder_that_existed_is_closed_to_others(tmp_path):
    tmp_path.chmod(0o775)
    with claim_folder(tmp_path, "agent", "--state"):
        assert mode_of(tmp_path) == 0o700


def test_a_folder_for_all_users_stays_so_and_gets_private_files(tmp_path):
    tmp_path.chmod(0o1777)
    with claim_folder(tmp_path, "agent", "--state"):
        (tmp_path / "state.db").touch()
    assert (mode_of(tmp_path), mode_of(tmp_path / "state.db")) == (0o1777, 0o600)
