"""The few calls of PySpark that the driver makes, on lists. Every task runs twice, as a retried one would."""

import os


class RDD:
    def __init__(self, partitions):
        self.partitions = partitions

    def filter(self, keep):
        return RDD([[item for item in partition if keep(item)] for partition in self.partitions])

    def repartitionAndSortWithinPartitions(self, count, choose):
        items = sorted(self.collect(), key=lambda item: item[0])
        return RDD([[item for item in items if choose(item[0]) % count == index] for index in range(count)])

    def mapPartitionsWithIndex(self, work):
        attempts = [[list(work(*task)) for _ in range(2)] for task in enumerate(self.partitions)]
        return RDD([twice[index % 2] for index, twice in enumerate(attempts)])

    def persist(self, _level):
        return self

    def collect(self):
        return [item for partition in self.partitions for item in partition]


class StorageLevel:
    DISK_ONLY = None


class SparkFiles:
    paths = {}
    get = paths.get


class SparkContext:
    defaultParallelism = 2

    def __init__(self, **_settings):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        pass

    def addFile(self, path):
        SparkFiles.paths[os.path.basename(path)] = path

    def parallelize(self, items, count):
        return RDD([items[index::count] for index in range(count)])

    def union(self, rdds):
        return RDD([partition for rdd in rdds for partition in rdd.partitions])

    def cancelAllJobs(self):
        pass
