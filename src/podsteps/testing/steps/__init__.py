"""The `steps` fixture: calls a step's function in a worker process that runs in its image's environment.

`process` starts the worker and sends it requests, `worker` serves them, and `proxies` represents the objects
that cannot leave the worker. Arguments and results are pickled. What pickle cannot copy is a persistent id,
which is a tuple that starts with one of these tags:

    object       a key in the worker's table of objects, which a `RemoteObject` holds
    iterator     a generator or another iterator: lazy as a result, and consumed in advance as an argument
    reader       a `pyarrow.RecordBatchReader`, likewise
    table        a DataFrame argument as an Arrow table, for an image without pandas
    error        an exception that does not survive pickling, or whose class only the image has
    error_class  such a class
"""
