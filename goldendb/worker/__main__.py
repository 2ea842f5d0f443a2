"""The main loop of a worker process."""

import ctypes
import os
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from goldendb.compilers.trace import stop_preloading
from goldendb.model.errors import CaseError, GoldenDBError, Outdated, Unsupported
from goldendb.worker import channel, supervision

_PR_SET_PDEATHSIG = 1


def serve(connection: Connection) -> None:
    while supervision.state.reusable:
        try:
            function, arguments = channel.receive(connection)
        except EOFError:
            return
        supervision.take_output()
        try:
            answer = True, function(*arguments)
        except GoldenDBError as error:
            if isinstance(error, Outdated):
                supervision.retire()
            answer = False, error
        except MemoryError:
            answer = False, Unsupported("this machine has too little memory for the case")
        except Exception:
            supervision.retire()
            answer = False, CaseError(f"a bug in goldendb; please report it\n{traceback.format_exc()}")
        supervision.stage("the worker", supervision.IDLE_SECONDS)
        channel.send(connection, channel.Message.of((*answer, supervision.state.reusable)))
        del answer, arguments


if __name__ == "__main__":
    if sys.platform == "linux":  # a hung kernel must not outlive a parent that is killed
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    descriptor, board, parent = map(int, sys.argv[1:])
    if os.getppid() == parent:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        stop_preloading()
        os.set_inheritable(descriptor, False)
        supervision.state.board = supervision.StageBoard(board)
        serve(Connection(descriptor))
