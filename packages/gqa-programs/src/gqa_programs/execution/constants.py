"""The constants of inference. They were chosen on testdev images whose id has an even CRC-32."""

TINY = 1e-9

# How well a detected name fits a program's label. The same word has 1.
SAME_KIND = 0.8  # the plural, or a member of the category
SIMILAR = 0.5  # "sofa" for "couch"
SAME_HEAD = 0.4  # "ski pole" for "pole"
BORDERLINE = 0.3  # "motorcycle" for "vehicle"
BROADER = 0.2  # "person" for "man"
SIBLING = 0.01  # "woman" for "man"

# Which object a reference means.
PRESENCE = 0.6  # the power of an object's score
SALIENCE = 0.2  # the power of its area
MISSED = 0.01  # the weight of an object that the detector missed
SHARPNESS = 1.5  # the power of the resulting weight
FILTER_FLOOR = 0.02  # what an object keeps if it fails a filter
FILTER_LIFT = 0.5  # the power of how typical the filter's attribute is of a name
SIDE_SOFTNESS = 0.08  # of the line between left and right, as a share of the image

# Relations. A perfect fit of two boxes has 1.
RELATION_FLOOR = 0.01  # between any two objects
RELATION_MISSED = 0.15  # with a missed object
EDGE = 2.0  # an edge with a score of 1
EDGE_POWER = 0.6  # the power of an edge's score
EDGE_LAYOUT = 0.5  # the share that an edge counts for another predicate with its layout

# Which names are usual in a relation. 1 is neutral.
UNUSUAL = 0.08  # a name that the predicate's list lacks
USUAL_DECAY = 0.1  # for each place further down that list
ATTACHED = 0.3  # clothes and parts, as what is near or behind something
BACKGROUND = 0.4  # walls and floors, likewise
LIFT = 0.5  # the power of the ratio that the statistics give
LIFT_SMOOTHING = 10.0

# Which names are usual as answers. 1 is neutral.
BODY_PART = 0.05
UNCATEGORIZED = 0.83
PLURAL = 2.2
OWN_LABEL = 0.01  # "person" for "Who ...?"
MENTIONED = 0.05  # a name that the question contains, or a near-synonym of it
OTHER_NUMBER = 0.3  # the share of its weight that "dog" gives to "dogs", and the reverse
POOL = 2.0  # the norm that pools the objects of one name
PERSON_AS_THING = 0.2  # GQA asks for a person with "Who", and not with "What"
RARITY = 0.1  # the power of a name's rarity: balancing favors rare answers
ANSWER_LIFT = 0.5  # the power of how much more often a name is an answer than an object
ANSWER_SMOOTHING = 2.0

# Attributes.
TYPICAL = 34.0  # how much more likely a typical attribute is
PRIOR_COUNT = 16.0  # the weight of common sense against the statistics' counts
COUNT_POWER = 0.28  # flattens those counts, because graphs state only what is remarkable
COUNT_FEW_VALUES = 0.3  # their weight for a type such as clean and dirty
SCORE_GAIN = 3.8  # a detector's score for one of hundreds of attributes is too low within a type
PRIOR_ON_SCORES = 1.3  # the power of the name's prior, beside `attribute_scores`
PRIOR_ON_PROBS = 0.5  # and beside `attribute_probs`
SIMILAR_ATTRIBUTE = 0.4  # "silver" for "gray"
ANSWER_FLATTENING = 0.19  # balancing makes common values rarer among answers than among objects
CUE = 0.1  # an object that suggests a place, beside an object that is that place

# Yes or no.
EXIST_EVEN = 0.21  # the evidence at which an object is as likely there as not
EXIST_POOL = 3.0  # the norm that pools the evidence of several objects
EXIST_SLOPE = 2.6
RELATED_EVEN = 0.03  # the same for an object in a relation
RELATED_SLOPE = 1.6
RELATED_POWER = 0.7  # the power of the relation's fit in that evidence
UNSEEN = 0.19  # keeps the odds above 0 when there is no evidence
DECOY_FLATTENING = 0.5  # decoys are more evenly spread than true attributes
VERIFY_ODDS = 1.6
SAME_COLOR = 0.12  # the chance of agreement at which "same" is as likely as "different"
SAME_MATERIAL = 0.44
SAME_OTHER = 0.5
RIVAL = 0.2  # the same for the weight of a second type among a category's objects

# Choices.
OPTION_FLOOR = 0.001  # a name that was not detected
COMMON_MATERIAL = 0.8  # against color, for what two objects have in common
COMMON_SHAPE = 0.2
