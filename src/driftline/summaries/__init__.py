"""Bounded-memory summaries of a stream. Each takes one value or an array in `update`."""

from driftline.summaries.distribution import Aggregates as Aggregates
from driftline.summaries.distribution import Histogram as Histogram
from driftline.summaries.distribution import Quantiles as Quantiles
from driftline.summaries.frequencies import CountMin as CountMin
from driftline.summaries.frequencies import DistinctCount as DistinctCount
from driftline.summaries.frequencies import FrequentItems as FrequentItems
from driftline.summaries.frequencies import SecondMoment as SecondMoment
from driftline.summaries.sampling import ClassReservoir as ClassReservoir
from driftline.summaries.sampling import IntervalSample as IntervalSample
from driftline.summaries.sampling import RecentReservoir as RecentReservoir
from driftline.summaries.sampling import Reservoir as Reservoir
from driftline.summaries.sampling import WeightedReservoir as WeightedReservoir
from driftline.summaries.shedding import LoadShedder as LoadShedder
from driftline.summaries.sketching import IncrementalPCA as IncrementalPCA
from driftline.summaries.sketching import RandomProjection as RandomProjection
from driftline.summaries.sketching import RandomSubset as RandomSubset
from driftline.summaries.windows import ExponentialHistogram as ExponentialHistogram
from driftline.summaries.windows import HaarSynopsis as HaarSynopsis
from driftline.summaries.windows import SlidingWindow as SlidingWindow
from driftline.summaries.windows import TiltedWindow as TiltedWindow
