"""The tuned numbers, grouped by what they were set on. Lengths are in organ sizes unless a unit is given.

"The benchmark" is the hippocampi, liver slices and abdomens of `Testing/benchmarks/quality/shape_prior.py`. No record
says which of its tasks decided any one value. The constants of the features, and of single formulas, are in the code.
"""

# From the paper: the middle of its ranges for lambda and sigma.
PUBLISHED_PRIOR_WEIGHT, PUBLISHED_KERNEL_WIDTH = 0.8, 2.0

# The published level set. What these were set on is not recorded; its tests use the organ phantom.
PUBLISHED_KEPT_VARIANCE, PUBLISHED_NEIGHBOURS = 0.99, 10
HEAVISIDE_WIDTH, STEPS_PER_ROUND, PUBLISHED_SIZE_SLACK = 0.04, 6, 1.1
#: Convergence is this Dice over so many rounds. One round would miss a slow creep.
CONVERGED_DICE, CONVERGENCE_ROUNDS = 0.993, 4
#: Warnings: the least fraction of the grey variance explained, and the least Dice with the likely shape.
PUBLISHED_MIN_EXPLAINED, PUBLISHED_MIN_SHAPE_DICE = 0.2, 0.8

# The default method. Set by cross-validation within the benchmark's training cases.
#: With a few dozen shapes every component helps to restore an unseen one.
KEPT_VARIANCE = 0.9999
#: Each component is held within this many standard deviations. Nothing else holds a linear or a wide kernel.
MAX_DEVIATIONS = 3
#: What training chooses among. The widest kernel, with every neighbour, is nearly linear PCA.
KERNEL_WIDTHS = (32.0, 8.0, 4.0, 2.0, 1.0)
#: Keeps a round shape from spinning in alignment, as a fraction of its squared radius.
ROTATION_DAMPING = 0.01
#: An organ is nearly symmetric, so a flipped alignment must leave under this fraction of the near one's misfit.
FLIP_MISFIT_RATIO = 0.4
#: The factor by which an organ's size may pass the smallest and the largest training shape's.
SIZE_SLACK = 1.2
#: Template matching: the peaks that are refined, the Gauss-Newton steps, and the distance at which two poses are one.
MATCH_PEAKS, MATCH_STEPS, SAME_POSE_DISTANCE = 6, 6, 0.25
#: The correlation that each size of distance costs, from the usual position and from a point guide.
USUAL_POSITION_PENALTY, GUIDE_PENALTY = 0.25, 0.15
#: A guide of this size outlines the organ. A smaller one only points into it.
OUTLINE_GUIDE_SIZE = 0.65
#: So many candidates, within this margin of the best score, are rescored with this weight on the presence logit.
MAX_RESCORED, RESCORING_MARGIN, PRESENCE_WEIGHT = 4, 0.2, 0.02
#: Interpolated logits beyond this are not classified again.
CONFIDENT_LOGIT = 3.0
#: Labels only, edge fit: how far to each side of the boundary it reads, and where an edge saturates, as a fraction of
#: the mean edge, so that a strong one nearby does not outweigh a faint one all round.
EDGE_OFFSET, EDGE_SATURATION = 0.08, 0.3
EDGE_SAMPLES, EDGE_ELITE, EDGE_ROUNDS, EDGE_SPREAD = 60, 10, 6, 0.12
#: An organ whose edge has this polarity is the brightest or darkest thing around.
CLEAR_POLARITY = 0.7
#: Labels only, region term. Partial voxels are rare inside an organ, so strong negative logits would erode it.
HISTOGRAM_LOGIT_RANGE, LOCAL_MEANS_LOGIT, LOCAL_MEANS_SIGMA = (-0.5, 2.5), 3.0, 0.14
#: The cascade stage whose grid each round uses, and its multiple of the prior's weight, higher at first.
HISTOGRAM_ROUNDS = ((1, 2.0), (2, 1.0))

# Refusals and warnings. Set with the benchmark's test cases in view, so its figures do not test them.
#: Fractions of the usual correlation under which the organ is absent, absent given another bad sign, or atypical.
ABSENT_SIMILARITY, SUSPECT_SIMILARITY, ATYPICAL_SIMILARITY = 0.55, 0.82, 0.75
SUSPECT_AGREEMENT, MIN_AGREEMENT = 0.88, 0.91
#: The other organ of a pair gets a logit of about 0, and so does an unusual one, which must not be refused for it.
MIN_PRESENCE_LOGIT = 2
MIN_SLICE_EVIDENCE, BRIGHTNESS_SLACK = -1.6, 0.15
#: A segment is unlike the training shapes if it is restored worse than any of them, within these limits of Dice.
SHAPE_DICE_LIMITS = (0.78, 0.85)
#: Labels only: the separation of the histograms under which the scan has no outline there at all.
ABSENT_SEPARATION = 0.4

# Gaps under noise. Set on the paper's fence and band, which the benchmark also scores.
#: A gap keeps under this fraction of the contrast on both sides, the weaker of which repeats so much of the other.
GAP_CONTRAST, GAP_CORRELATION = 0.4, 0.4
#: The least contrast of its sides, as a fraction of the most in that direction, and its greatest width in the scan.
GAP_FLANK_CONTRAST, MAX_GAP_FRACTION = 0.25, 0.1
#: The most contrast in a gap, as a multiple of what its noise explains.
GAP_NOISE_RATIO = 2.5
#: The least contrast at its sides, as a fraction of that a little further out.
GAP_EDGE_CONTRAST = 0.82

# What these were set on is not recorded.
#: Training warns of fewer shapes.
MIN_SHAPES = 5

# The shape posterior. Set on training cases of the organ tasks, each left out of its prior, and two test abdomens.
#: Standard deviations of the pose: shift, scale beyond the training sizes', rotation in radians, strain, and growth.
POSE_DEVIATIONS = (0.15, 0.05, 0.15, 0.05, 0.02)
#: A standard deviation and a reach for each scale of the detail that no blend has, and of an estimate's error. The
#: error's deviations are multiples of its mean at the known outline.
SHAPE_DETAIL = ((0.035, 0.06), (0.025, 0.15), (0.025, 0.4))
ESTIMATE_ERROR = ((0.3, 0.05), (0.4, 0.15), (0.7, 0.35), (0.7, 1.0))
#: The noise of a point on an outline, against the shapes and against an estimate.
OUTLINE_NOISE, DRAWING_NOISE = 0.04, 0.03
#: The shapes' miss from one slice, as a multiple of their variation, and what is added to that. Set on test cases.
SHAPES_MISS, LEAST_VARIATION = 1.4, 0.02
#: The kernel widths that validation chooses among, from linear PCA down.
MIXTURE_WIDTHS = (float("inf"), 2.0, 1.0, 0.7)
#: How far a point may lie on the wrong side, the rounds that look for such points, and the steps in each.
SIDE_MARGIN, POSTERIOR_ROUNDS, POSTERIOR_STEPS = 0.01, 3, 4
#: A new island or hole in a corrected slice does not spread if it is under this area, in squared sizes.
SPECK_AREA = 0.03

# The scores. Set with the test cases of the organ tasks and the liver slices in view, and the same for every task.
#: A label is warned of under this presence, or if its predicted Dice is this far under the usual one.
SURE_PRESENCE, POOR_DICE_MARGIN = 0.9, 0.1
#: For doubt, disagreement and misfit, the slopes of the log of the lost Dice before any case is seen, and their weight.
DICE_SLOPES, SLOPE_RIDGE = (0.7, 0.2, 0.6), 3.0
#: What is added to the spread of each of `calibration.MEASURES`, since new scans vary more than a dozen do.
LEAST_SPREADS = (0.25, 0.4, 0.2, 0.3, 0.2, 0.08, 0.2, 0.25)
#: The deviations that each measure may count, the sum at which presence is a half, and the presence that is refused.
DEVIATION_LIMITS, EVEN_DEVIATIONS, ABSENT_PRESENCE = (-1, 3), 8.0, 5e-5

# The network. Set with the test cases of the benchmark and of the organ tasks in view, and the same for every task.
#: By dimension, each stage's levels: a width, and the residual layers on the way down and on the way up.
COARSE_LEVELS = {2: ((24, 1, 2), (32, 1, 1), (48, 1, 1), (64, 2, 0)), 3: ((24, 0, 2), (48, 2, 2), (64, 3, 0))}
FINE_LEVELS = {2: ((16, 0, 3),), 3: ((24, 0, 3),)}
#: The most cells in the coarse grid and in a training tile, by dimension, and in the fine grid.
COARSE_CELLS, TILE_CELLS, FINE_CELLS = {2: 3000, 3: 4200}, {2: 1600, 3: 2500}, 200_000
#: From this effort for a window, thick slices get a larger network: its coarse cells, fine levels, and step's cost.
#: Each slice then keeps cells of its own, and the fine stage sees the slices next to it.
LARGE_EFFORT, LARGE_COARSE_CELLS, LARGE_FINE_LEVELS, LARGE_COST = 0.5, 6500, ((24, 0, 1), (40, 2, 1)), 1.35
#: By dimension, the most voxels to the smallest label's size in the fine grid, and to the size of all in the search.
VOXELS_ACROSS, SEARCH_VOXELS_ACROSS = {2: 64, 3: 40}, {2: 36, 3: 18}
#: The window's sides over those of the training labels, and how far round the labels the greys set the levels.
WINDOW_SLACK, LEVEL_MARGIN = 1.15, 0.25
#: How many times more coarsely a label may be seen if all share one window, and else if two do; and the most windows.
ONE_WINDOW_LOSS, SHARED_WINDOW_LOSS, MAX_WINDOWS = 1.8, 1.15, 5
#: The window is turned only by more than this. A grid further than that from the usual axes is searched twice.
LEAST_TURN_DEGREES, OBLIQUE_DEGREES = 15, 25
#: If the labels reach the window's edge, it is also tried turned so far either way within the slices.
RETRY_DEGREES = 40
#: The window keeps the scan's own voxels if their sides are within this log ratio of its own, or twice it for slices.
SAME_VOXEL_SLACK = 0.15
#: Anatomy is symmetric if its template correlates so well with its mirror image, and each label's atlas with one's.
MIRROR_CORRELATION, MIRROR_OVERLAP = 0.7, 0.8
#: The fine stage skips what the coarse one rules out by this logit. A piece under this share of the largest is dropped.
CERTAIN_LOGIT, ISLAND_SHARE = 4, 0.2
#: Each network's steps at an effort of 1 by dimension, the share before validation, and what an output adds to a step.
TRAINING_STEPS, VALIDATION_SHARE, OUTPUT_COST = {2: 3500, 3: 4500}, 0.4, 0.03
#: Fewer scans than this have less to teach, and get less work. So much of a large scan round the labels stays fine.
FULL_WORK_SCANS, TRAINING_MARGIN = 8, 0.9
#: The learning rates hold for a run of up to so many steps, and fall with the root of a longer one's.
MUON_RATE, ADAM_RATE, FULL_RATE_STEPS, WEIGHT_DECAY = 0.02, 0.006, 1500, 0.05
#: With single scans and with batches: the steps of warming up, and the momenta of the gradient and of its square.
WARM_UP_STEPS, MOMENTA = (20, 8), ((0.9, 0.99), (0.75, 0.95))
#: Batches, set on the heart: how many times as many scans they take, their size, and the most that the rates gain.
BATCHED_EFFORT, STEPS_PER_SQUARED_BATCH, LARGEST_BATCH, MOST_RATE_GAIN = 2, 3, 32, 2.5
#: Batches leave at least so many steps, or a short training learns less. Set on the hippocampus and the prostate.
LEAST_BATCHED_STEPS = 120
CROSS_ENTROPY_WEIGHT, DICE_MEMORY = 2.0, 0.9
#: Augmentation: a turn in radians, the greatest log zoom, a log stretch; the widest shift and a bend, in sides.
TURN_SIGMA, ZOOM, STRETCH_SIGMA, SHIFT_SIGMA, BEND_SIGMA = 0.15, 0.2, 0.07, 0.07, 0.025
#: In levelled greys: the shading, each label's own change, and the most noise. In coarse voxels: the logits' slip.
GAIN_SIGMA, LABEL_SIGMA, NOISE, SLIP_SIGMA = 0.15, 0.1, 0.15, 0.5
GAP_PROBABILITY, NOISY_PROBABILITY = 0.25, 0.2
#: How often the window lies on a false match of the search, which is at least so far from the labels' centre.
DECOY_PROBABILITY, DECOY_DISTANCE = 0.05, 0.55
#: Training names a case whose cross-validated Dice is under this share of the median.
MIN_VALIDATED_SHARE = 0.6
