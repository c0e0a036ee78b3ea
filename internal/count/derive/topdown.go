package derive

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/host/eventtable"
)

// share returns a metric that is a part of its parent's slots, or with no parent of all slots.
func share(name, parent, formula string) eventtable.Metric {
	m := eventtable.Metric{Name: name, Formula: formula, Scale: 100, Unit: "%", Groups: []string{"TopdownL1"}}
	if parent != "" {
		m.Groups = []string{"TopdownL2", parent + "_group"}
	}
	m.Description, _ = explain(name)
	return m
}

// builtinTopdown returns the levels of top-down analysis that need no table.
func (c *Catalog) builtinTopdown(k core) []eventtable.Metric {
	listed := func(event string) bool {
		paths, _ := fs.Glob(c.sysfs, "bus/event_source/devices/"+cmp.Or(k.name, "*")+"/events/"+event)
		return len(paths) > 0
	}
	var metrics []eventtable.Metric
	switch width := amdWidth(k.cpuid); {
	case listed("topdown-be-bound"):
		metrics = intelTopdown(listed("topdown-mem-bound"))
	case width > 0 && listed("cpu-cycles"):
		metrics = amdTopdown(width)
	case listed("stall_slot") && listed("op_spec"):
		metrics = armTopdown(k.cpuid)
	}
	for i := range metrics {
		metrics[i].Core = k.name
	}
	return metrics
}

func intelTopdown(secondLevel bool) []eventtable.Metric {
	// The shares are rounded to 1/255 each, so their sum is a better whole than slots is.
	of := func(part string) string {
		const whole = `(topdown\-retiring + topdown\-bad\-spec + topdown\-fe\-bound + topdown\-be\-bound)`
		return part + " / " + whole
	}
	event := func(name string) string { return strings.ReplaceAll("topdown-"+name, "-", `\-`) }
	var metrics []eventtable.Metric
	for _, row := range [...]struct{ name, event, part, partEvent, rest string }{
		{"tma_frontend_bound", "fe-bound", "tma_fetch_latency", "fetch-lat", "tma_fetch_bandwidth"},
		{"tma_bad_speculation", "bad-spec", "tma_branch_mispredicts", "br-mispredict", "tma_machine_clears"},
		{"tma_backend_bound", "be-bound", "tma_memory_bound", "mem-bound", "tma_core_bound"},
		{"tma_retiring", "retiring", "tma_heavy_operations", "heavy-ops", "tma_light_operations"},
	} {
		metrics = append(metrics, share(row.name, "", of(event(row.event))))
		if secondLevel {
			rest := fmt.Sprintf("max(0, %s - %s)", event(row.event), event(row.partEvent))
			metrics = append(metrics, share(row.part, row.name, of(event(row.partEvent))), share(row.rest, row.name, of(rest)))
		}
	}
	return metrics
}

// amdWidth returns how many operations an AMD core dispatches in a cycle, or 0 if it has no top-down events.
func amdWidth(cpuid string) int {
	var family, model int
	_, _ = fmt.Sscanf(cpuid, "AuthenticAMD-%d-%X", &family, &model) // any other CPU is left with family 0
	isZen4 := family == 25 && (model >= 0x10 && model <= 0x1f || model >= 0x60 && model <= 0xaf)
	isZen5 := family == 26 && (model <= 0x4f || model >= 0x60 && model <= 0x7f)
	switch {
	case isZen4:
		return 6
	case isZen5:
		return 8
	}
	return 0
}

func amdTopdown(width int) []eventtable.Metric {
	event := func(name string, code, mask int) string {
		return fmt.Sprintf(`cpu@event\=%#x\,umask\=%#x\,name\=%s@`, code, mask, name)
	}
	of := func(part string) string {
		return fmt.Sprintf("%s / (%d * %s)", part, width, event("ls_not_halted_cyc", 0x76, 0))
	}
	const unused = "de_no_dispatch_per_slot."
	retired := event("ex_ret_ops", 0xc1, 0)
	return []eventtable.Metric{
		share("frontend_bound", "", of(event(unused+"no_ops_from_frontend", 0x1a0, 0x01))),
		share("bad_speculation", "", of("max(0, "+event("de_src_op_disp.all", 0xaa, 0x07)+" - "+retired+")")),
		share("backend_bound", "", of(event(unused+"backend_stalls", 0x1a0, 0x1e))),
		share("smt_contention", "", of(event(unused+"smt_contention", 0x1a0, 0x60))),
		share("retiring", "", of(retired)),
	}
}

func armTopdown(cpuid string) []eventtable.Metric {
	// Before revision r0p3, Neoverse N2 counts one stalled slot too many in every cycle.
	excess := ""
	isN2, _ := eventtable.Matches("0x410fd490", cpuid)
	if isFixed, _ := eventtable.Matches("0x410fd493", cpuid); isN2 && !isFixed {
		excess = " - cpu_cycles"
	}
	const slots = "(#slots * cpu_cycles)"
	used := "(1 - (stall_slot" + excess + ") / " + slots + ")"
	return []eventtable.Metric{
		share("frontend_bound", "", "(stall_slot_frontend"+excess+") / "+slots),
		share("bad_speculation", "", "(1 - op_retired / op_spec) * "+used),
		share("backend_bound", "", "stall_slot_backend / "+slots),
		share("retiring", "", "op_retired / op_spec * "+used),
	}
}

// explain says what a high share means, and names a generic event whose samples show the code behind it.
func explain(name string) (meaning, event string) {
	switch strings.TrimPrefix(name, "tma_") {
	case "frontend_bound", "fetch_latency":
		return "The core waits for instructions, most often because the hot code does not fit in its caches.",
			"L1-icache-load-misses"
	case "fetch_bandwidth":
		return "The core gets instructions, but decodes fewer in a cycle than it could run.", "cycles"
	case "bad_speculation", "branch_mispredicts":
		return "The core throws work away, most often after branches that it predicted wrongly.", "branch-misses"
	case "machine_clears":
		return "The core throws work away for reasons other than branches, such as memory that threads share.", "cycles"
	case "backend_bound":
		return "The core has instructions, but they wait for data from memory or for a unit to run on.", "cache-misses"
	case "memory_bound":
		return "Instructions wait for loads and stores, most often for data that is not in a cache.", "cache-misses"
	case "core_bound":
		return "Instructions wait for one another's results, or for a busy unit such as the divider.", "cycles"
	case "retiring", "light_operations":
		return "The core mostly does useful work, so the way to go faster is to run fewer instructions.", "instructions"
	case "heavy_operations":
		return "The core runs instructions that each take many operations.", "cycles"
	case "smt_contention":
		return "The core's other thread takes the slots.", "cycles"
	}
	return "", "cycles"
}

// A branch is a metric with its place in the tree.
type branch struct {
	eventtable.Metric
	level int
}

// topdownTree returns the metrics of the first levels, each followed by its parts.
func topdownTree(metrics []eventtable.Metric, core string, depth int) []branch {
	var tree []branch
	var grow func(level int, groups ...string)
	grow = func(level int, groups ...string) {
		for _, m := range metrics {
			belongs := slices.ContainsFunc(groups, func(group string) bool { return inGroup(m, group) })
			isNew := !slices.ContainsFunc(tree, func(b branch) bool { return b.Name == m.Name })
			// Some tables file other figures under the first level.
			if level <= depth && m.Core == core && m.Unit == "%" && belongs && isNew {
				tree = append(tree, branch{m, level})
				grow(level+1, m.Name+"_group")
			}
		}
	}
	grow(1, "TopdownL1", "PipelineL1")
	return tree
}

func depthOf(tree []branch) (depth int) {
	for _, b := range tree {
		depth = max(depth, b.level)
	}
	return depth
}

func (p *planner) addTopdown() error {
	depth := p.request.Topdown
	if depth == 0 {
		return nil
	}
	for _, k := range p.wantedCores() {
		tree := topdownTree(p.builtinTopdown(k), k.name, depth)
		if depthOf(tree) < depth {
			vendors, err := p.vendorMetrics()
			if err != nil {
				return err
			}
			if deeper := topdownTree(vendors, k.name, depth); depthOf(deeper) > depthOf(tree) {
				tree = deeper
			}
		}
		if reached := depthOf(tree); reached < depth {
			p.notices = append(p.notices, fmt.Sprintf("top-down analysis of %s reaches level %d, not %d. %s",
				cmp.Or(k.name, "this CPU"), reached, depth, p.Advice()))
		}
		for _, b := range tree {
			meaning, event := explain(b.Name)
			sentence, _, _ := strings.Cut(b.Description, ". ")
			node := &metric.Node{Level: b.level, Event: cmp.Or(b.SampleWith, event)}
			node.Meaning = cmp.Or(meaning, strings.TrimSuffix(sentence, ".")+".")
			if k.name != "" {
				node.Event = k.name + "/" + node.Event + "/"
			}
			if err := p.add(b.Metric, k, p.vendors, node); err != nil {
				return err
			}
		}
	}
	if len(p.drafts) == 0 {
		return errors.New("this machine has no top-down events. Intel's CPUs have them since Ice Lake, AMD's since " +
			"Zen 4, and Arm's since Neoverse V1 and N2, but a virtual machine often hides them.\n" +
			"An older Intel CPU needs its table: sideband list --fetch")
	}
	return nil
}
