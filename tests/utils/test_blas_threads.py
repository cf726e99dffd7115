from threadpoolctl import threadpool_info, threadpool_limits

from proxjax.utils.blas_threads import limit_blas_threads


def get_thread_counts():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_overlapping_limits_restore_thread_counts():
    with threadpool_limits(2, user_api="blas"):
        expected = get_thread_counts()
        first, second = limit_blas_threads(1), limit_blas_threads(1)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert sum(get_thread_counts()) < sum(expected)
        second.__exit__(None, None, None)
        assert get_thread_counts() == expected
