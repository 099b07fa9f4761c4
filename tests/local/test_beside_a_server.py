"""`lineo.connect` and `lineo serve` at once."""

import lineo


def test_both_give_the_same_file_and_keep_their_own_jobs(connection, data):
    def median(either):
        return either.load_collection("scenes").reduce_dimension("t", "median")

    served = median(connection).create_job().start()
    with lineo.connect(data) as local:
        assert list(local.list_jobs()) == []
        assert median(local).download() == median(connection).download()
    served.delete()
