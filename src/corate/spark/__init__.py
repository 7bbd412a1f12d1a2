"""The same models on Apache Spark, for ratings that outgrow one machine."""

from corate.errors import require

require("pyspark", "spark")

from corate.spark import worker  # noqa: E402

worker.configure()

from corate.spark.cluster import session  # noqa: E402
from corate.spark.fitting import fit  # noqa: E402
from corate.spark.lists import recommend_all, write_all  # noqa: E402

__all__ = ["fit", "recommend_all", "session", "write_all"]
