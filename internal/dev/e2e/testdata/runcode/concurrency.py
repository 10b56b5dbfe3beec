import asyncio
import atexit
import multiprocessing
import os
import subprocess
import threading


def square(x: int) -> int:
    return x * x


async def later() -> None:
    await asyncio.sleep(0.01)
    print("async")


def outlive_main() -> None:
    threading.main_thread().join()
    print("thread ends")


if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        print(pool.map(square, [1, 2, 3]))
    subprocess.run(["echo", "child"], check=True)
    asyncio.run(later())
    if os.fork() == 0:
        print("forked")
        raise SystemExit(5)
    os.wait()
    atexit.register(print, "atexit")
    threading.Thread(target=outlive_main).start()
    unclosed = open("out/unclosed.txt", "w")
    unclosed.write("abc")
    print("main ends")
