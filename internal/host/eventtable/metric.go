package eventtable

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

func partsGroups(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) }

func (f *file) metric(e *entry) (Metric, error) {
	m := Metric{
		Name:        strings.TrimSpace(cmp.Or(e.MetricName, e.EventName)),
		Formula:     e.MetricExpr,
		Groups:      strings.FieldsFunc(e.MetricGroup, partsGroups),
		Core:        f.unit,
		Description: cmp.Or(e.BriefDescription, e.PublicDescription),
		Constraint:  e.MetricConstraint,
		Source:      f.path,
	}
	if strings.HasPrefix(e.Unit, "cpu_") {
		m.Core = e.Unit
	}
	_, sample, _ := strings.Cut(e.PublicDescription, "Sample with: ")
	if events := strings.Fields(strings.ReplaceAll(cmp.Or(sample, e.LocateWith), ";", " ")); len(events) > 0 {
		// A name that ends in _PS stands for the precise form of an event.
		name := strings.TrimSuffix(strings.TrimRight(events[0], "."), "_PS")
		if name != "#NA" {
			m.SampleWith = strings.ToLower(name)
		}
	}
	scale, unit, err := splitScale(e.ScaleUnit)
	m.Scale = cmp.Or(scale, 1)
	m.Unit = cmp.Or(unit, e.UnitOfMeasure)
	if m.Unit == "percent" || m.Unit == "percent of slots" || m.Unit == "%slots" {
		m.Unit = "%"
	}
	if e.MetricExpr == "" {
		e.translate(&m)
	}
	return m, err
}

// translate gives one of Intel's metrics the formula, the name and the groups that it has in perf.
func (e *entry) translate(m *Metric) {
	isTopdown := e.Category == "TMA"
	if isTopdown {
		m.Name = "tma_" + strings.ToLower(m.Name)
	}
	switch {
	case e.ParentCategory != "":
		m.Groups = append(m.Groups, fmt.Sprint("TopdownL", e.Level), "tma_"+strings.ToLower(e.ParentCategory)+"_group")
	case isTopdown && !strings.HasPrefix(m.Name, "tma_info_") && !strings.HasPrefix(m.Name, "tma_bottleneck_"):
		m.Groups = append(m.Groups, "TopdownL1")
	}
	aliases := map[string]string{"DURATIONTIMEINSECONDS": "duration_time"}
	for _, event := range e.Events {
		aliases[event.Alias] = intelEvent(event.Name)
	}
	for _, constant := range e.Constants {
		aliases[constant.Alias] = intelConstant(constant.Name, isTopdown)
	}
	var out strings.Builder
	for rest := e.Formula + " "; rest != ""; {
		end := strings.IndexFunc(rest, func(r rune) bool {
			return r != '_' && r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
		})
		word := rest[:max(end, 1)]
		out.WriteString(cmp.Or(aliases[word], word))
		rest = rest[len(word):]
	}
	m.Formula = strings.TrimSpace(out.String())
}

func intelConstant(name string, isTopdown bool) string {
	if _, err := strconv.ParseFloat(name, 64); err == nil {
		return name
	}
	switch name {
	case "HYPERTHREADING_ON":
		return "#smt_on"
	case "THREADS_PER_CORE":
		return "(2 if #smt_on else 1)"
	case "DURATIONTIMEINMILLISECONDS":
		return "(duration_time * 1000)"
	case "DURATIONTIMEINSECONDS":
		return "duration_time"
	case "SOCKET_COUNT":
		return "#num_packages"
	case "CORES_PER_SOCKET":
		return "(#num_cores / #num_packages)"
	case "CHAS_PER_SOCKET":
		return "source_count(UNC_CHA_CLOCKTICKS)"
	case "system.sockets[0].cpus.count * system.socket_count":
		return "#num_cpus_online"
	case "SYSTEM_TSC_FREQ":
		if isTopdown { // these formulas use the name for the ticks that were counted
			return "msr@tsc@"
		}
	}
	// An unknown constant leaves only its own metric unknown.
	return "#" + strings.Join(strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }), "_")
}

func intelEvent(text string) string {
	name, suffixes, _ := strings.Cut(text, ":")
	shares := map[string]string{
		"RETIRING": "retiring", "BAD_SPECULATION": `bad\-spec`, "FRONTEND_BOUND": `fe\-bound`,
		"BACKEND_BOUND": `be\-bound`, "HEAVY_OPERATIONS": `heavy\-ops`, "BRANCH_MISPREDICTS": `br\-mispredict`,
		"FETCH_LATENCY": `fetch\-lat`, "MEMORY_BOUND": `mem\-bound`,
	}
	if share, ok := strings.CutPrefix(name, "PERF_METRICS."); ok && shares[share] != "" {
		return `topdown\-` + shares[share]
	}
	var terms []string
	modifier := ""
	oneUnit := false
	for suffix := range strings.SplitSeq(strings.ToLower(suffixes), ":") {
		switch suffix {
		case "", "perf_metrics":
		case "sup":
			modifier = "k"
		case "user":
			modifier = "u"
		case "one_unit":
			oneUnit = true
		default:
			terms = append(terms, intelTerm(suffix, strings.HasPrefix(name, "UNC_")))
		}
	}
	if len(terms) > 0 || modifier != "" {
		name += "@" + strings.Join(terms, `\,`) + "@" + modifier
	}
	if oneUnit {
		return fmt.Sprintf("(%s / source_count(%[1]s))", name)
	}
	return name
}

// intelTerm translates a suffix such as c1. One that it does not know stays, to be refused as an unknown term.
func intelTerm(suffix string, uncore bool) string {
	if value, ok := strings.CutPrefix(suffix, "ocr_msr_val="); ok {
		return `offcore_rsp\=` + value
	}
	names := map[string]string{"c": "cmask", "e": "edge", "i": "inv", "u": "umask", "eq": "eq"}
	if uncore {
		names["c"] = "thresh"
	}
	if at := strings.IndexAny(suffix, "0123456789"); at > 0 && names[suffix[:at]] != "" {
		return names[suffix[:at]] + `\=` + suffix[at:]
	}
	return strings.ReplaceAll(suffix, "=", `\=`)
}
