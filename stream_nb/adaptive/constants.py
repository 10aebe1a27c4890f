"""Every hyperparameter of the adaptive mode. They are the same for all data.

docs/adaptive.md has the formulas. Losses and log-likelihoods are in nats.
"""

# Features
STEM_LENGTH = 4  # characters
SCALING_WINDOW = 500  # values that a number's centre and spread follow
MAX_DEVIATION = 16.0  # spreads; a wilder value moves the centre and the spread no further
MAX_Z = 4.0  # spreads; the bound of a standardised number
OTHER_WIDTHS = 8  # wider and narrower intervals in which a number that is taken back is sought
BUDGET_FRACTION = 0.125  # of the `memory` setting, for the feature table

# Nearest neighbours
NEIGHBOURS = 128  # recent records kept of each class
CODES_PER_SPREAD = 127 / MAX_Z  # a standardised number is kept in one signed byte
MISMATCH_DISTANCE = round(CODES_PER_SPREAD)  # between two different categories
MIN_DISTANCE = 0.02 * CODES_PER_SPREAD  # for each field compared

# Scoring
SMOOTHING = 4.0  # pseudo-counts for each feature, shared among the classes by their size
CLASS_SMOOTHING = 0.5  # pseudo-counts for each class's size
MAX_NUMERIC_PENALTY = 6.0  # the bound of the plain model's log-likelihood of the numbers

# The coefficients before any learning
INITIAL_VALUE_COEFFICIENT = 0.5  # of the counts of a number or a category
INITIAL_TEXT_COEFFICIENT = 0.75
TEXT_COEFFICIENT_PER_LOG_CLASSES = 0.08  # it takes more evidence to single out one class of many
INITIAL_NEIGHBOUR_COEFFICIENT = 0.9
INITIAL_NUMERIC_COEFFICIENT = 0.5

# AdaGrad
LEARNING_RATE = 0.3  # of biases, slopes and the neighbours' coefficient
COEFFICIENT_RATE = 0.1  # of the other coefficients
VALUE_RATE = 0.15  # of the weights of intervals and categories
TOKEN_RATE = 0.6  # of the weights of tokens and stems
GRADIENT_DECAY = 0.9998  # of the squared gradients at each step, so that no rate falls to zero
MIN_ERROR = 0.125  # to save time, a smaller error is rounded at random to this, or to none
MAX_IMPORTANCE = 100.0  # times the mean weight of a record
WEIGHT_WINDOW = 10_000  # records that the mean weight follows

# The choice between the adaptive scorer and the plain model
INITIAL_ADVANTAGE = 3.0  # on its first few records, the plain model is apt to be sure and wrong
MAX_ADVANTAGE = 50.0
ADVANTAGE_DECAY = 0.9995  # from one record to the next
MIN_PROBABILITY = 1e-15  # bounds the log loss of one record

# Catching up with a plain model that had learned before the mode was switched on
INITIAL_DEFICIT = 16.0  # right answers that the scorer must gain on it; too many to gain by luck
DEFICIT_RELIEF = 0.002  # taken off by each record, so that a scorer which is as good gets there too

# Input that is sorted by label
SORTED_FRACTION = 0.25  # of a class's records, in one unbroken run
SORTED_PENALTY = 0.1  # taken from the advantage by each record of such a run
