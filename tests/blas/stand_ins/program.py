"""A program that calls cuBLAS as a test tells it to. It opens its libraries with local scope, as a wheel's module does.

Arguments: the driver, and cuBLAS. Each request on stdin is a method of Program and its arguments.
"""

import ctypes
import os
import pickle
import struct
import sys
import threading
import traceback

from blas.stand_ins.driver import Driver, store

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_int64))
HANDLE = struct.Struct("4q")
GETTERS = ("cublasGetStream_v2", "cublasGetPointerMode_v2", "cublasGetMathMode", "cublasGetSmCountTarget")
MOST_WORDS = 23


class Program:
    def __init__(self, paths):
        self._events, self._callback = [], CALLBACK(self._dispatch)
        self._driver = Driver(self._events)
        self._libraries = [ctypes.CDLL(path, os.RTLD_LOCAL) for path in paths]
        for library in self._libraries:
            library.set_python(self._callback)

    def call(self, routine, arguments, threads=1):
        """Bytes are passed by address. Gives the last status, what happened, and the words that were passed."""
        (function, words), statuses = self._prepare(routine, arguments), []
        workers = [threading.Thread(target=lambda: statuses.append(function(*words))) for _ in range(threads)]
        for step in (threading.Thread.start, threading.Thread.join):
            for worker in workers:
                step(worker)
        events, self._events[:] = self._events[:], []
        return statuses[-1], events, words

    def call_around_destructors(self, routine, arguments):
        """Calls it in a new thread, and again from a key's destructor, which runs after those of `thread_local`s."""
        (function, words), statuses, done = self._prepare(routine, arguments), [], threading.Semaphore(0)
        libc, key = ctypes.CDLL(None), ctypes.c_uint()

        def run(_=None):
            statuses.append(function(*words))
            done.release()

        libc.pthread_key_create(ctypes.byref(key), destructor := ctypes.CFUNCTYPE(None, ctypes.c_void_p)(run))
        threading.Thread(target=lambda: (libc.pthread_setspecific(key, destructor), run())).start()
        return done.acquire() and done.acquire() and statuses

    def allocate(self, name, size):
        """As a static runtime does, which asks the driver for its functions."""
        found = ctypes.c_void_p()
        assert not self._libraries[0].cuGetProcAddress_v2(name.encode(), ctypes.byref(found))
        status = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int64)(found.value)(bytes(8), size)
        events, self._events[:] = self._events[:], []
        return status, events

    def write(self, address, data):
        ctypes.memmove(address, data, len(data))

    def setenv(self, name, value):
        os.environ[name] = value

    def descriptor(self, kind, arguments, attributes):
        """One of the real cuBLASLt's, which needs no GPU. `attributes` are bytes, by number."""
        library, result = self._libraries[-1], ctypes.c_void_p()
        assert not getattr(library, f"cublasLt{kind}Create")(ctypes.byref(result), *map(ctypes.c_int64, arguments))
        for name, value in attributes.items():
            assert not getattr(library, f"cublasLt{kind}SetAttribute")(result, name, value, ctypes.c_size_t(len(value)))
        return result.value

    def set(self, name, value):
        setattr(self._driver, name, value)

    def get(self, name):
        value = getattr(self._driver, name)
        return value() if callable(value) else value

    def _prepare(self, routine, arguments):
        self._buffers = [ctypes.create_string_buffer(each, 64) if type(each) is bytes else each for each in arguments]
        function = getattr(self._libraries[routine.startswith("cublas")], routine)
        function.argtypes = [ctypes.c_int64] * len(arguments)
        return function, [each if isinstance(each, int) else ctypes.addressof(each) for each in self._buffers]

    def _dispatch(self, name, words):
        try:
            name = name.decode()
            if name in GETTERS:
                place = GETTERS.index(name)
                value = HANDLE.unpack(ctypes.string_at(words[0], HANDLE.size))[place]
                return store(words[1], value, ctypes.c_int if place else ctypes.c_int64) or 0
            if name.startswith("cublas"):
                if places := self._driver.scalar_places.get(name):
                    self._events.append(("scalars", [ctypes.string_at(words[place], 16) for place in places]))
                self._events.append(("cublas", name, words[:MOST_WORDS]))
                return self._driver.cublas_status
            if name == "cuGetProcAddress_v2":
                own = ctypes.string_at(words[0]).decode()
                self._found = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 2)(getattr(self._driver, own))
                return store(words[1], ctypes.cast(self._found, ctypes.c_void_p).value) or 0
            method = getattr(self._driver, name)
            return method(*words[: method.__code__.co_argcount - 1]) or 0
        except Exception:  # ctypes would print it and go on
            traceback.print_exc()
            os._exit(1)


if __name__ == "__main__":
    program = Program(sys.argv[1:])
    while sys.stdin.buffer.peek():
        method, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(program, method)(*arguments), sys.stdout.buffer)
        sys.stdout.buffer.flush()
    os._exit(0)  # the library's thread may still call back
