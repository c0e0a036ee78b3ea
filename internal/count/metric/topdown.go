package metric

// Node is a metric's place in the tree of top-down analysis.
type Node struct {
	Level   int    // from 1
	Meaning string // what a high share says, in a sentence
	Event   string // whose samples show the code behind it
}

// MarkBottlenecks follows the largest share down each kind of core's tree, and marks the metrics on the way. Each
// metric must come before its parts. It stops at a level with an unknown share, which might be the largest.
func MarkBottlenecks(metrics []Metric) {
	var end int
	for start := 0; start < len(metrics); start = end {
		end = start + 1
		for end < len(metrics) && metrics[end].Node != nil && metrics[end].Core == metrics[start].Core {
			end++
		}
		if metrics[start].Node != nil {
			markLargest(metrics[start:end], 1)
		}
	}
}

func markLargest(metrics []Metric, level int) {
	largest := -1
	for i, m := range metrics {
		if m.Node.Level < level {
			break
		}
		switch {
		case m.Node.Level > level:
		case m.Unknown != "":
			return
		case m.Value > 0 && (largest < 0 || m.Value > metrics[largest].Value):
			largest = i
		}
	}
	if largest >= 0 {
		metrics[largest].Bottleneck = true
		markLargest(metrics[largest+1:], level+1)
	}
}
