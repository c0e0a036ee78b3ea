package eventtable

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// entry is an event or a metric as either format writes it.
type entry struct {
	EventName, ArchStdEvent, Unit, Topic        string
	BriefDescription, PublicDescription         string
	EventCode, ConfigCode, ExtSel               string
	UMask, UMaskExt, PortMask, FCMask, RdWrMask string
	CounterMask, Invert, EdgeDetect, AnyThread  string
	EnAllCores, EnAllSlices, SliceID            string
	ThreadMask, Equal, MSRIndex, MSRValue       string
	Counter, CounterType, Filter                string
	FilterValue                                 string `json:"FILTER_VALUE"`
	ScaleUnit, Deprecated                       string
	Encoding                                    string // from perf list -j

	MetricName, MetricExpr, MetricGroup, MetricConstraint string

	// Only Intel's metrics have these.
	Formula, Category, ParentCategory, UnitOfMeasure, LocateWith string
	Level                                                        int
	Events, Constants                                            []struct{ Name, Alias string }
}

func (f *file) add(e *entry) error {
	if e.ArchStdEvent != "" {
		return f.addStandard(e)
	}
	if e.MetricName != "" && e.MetricExpr+e.Formula == "" && e.EventName == "" {
		return errors.New("the metric has no MetricExpr")
	}
	if e.MetricExpr+e.Formula != "" && e.MetricName+e.EventName != "" {
		metric, err := f.metric(e)
		if err != nil {
			return err
		}
		f.metrics = append(f.metrics, metric)
	}
	if e.EventName == "" {
		return nil
	}
	event, err := f.event(e)
	f.events = append(f.events, event)
	return err
}

// addStandard adds one of the architecture's events or metrics, with what the entry changes in it.
func (f *file) addStandard(e *entry) error {
	if f.standard == nil {
		return errors.New("ArchStdEvent needs the whole folder of tables")
	}
	events, err := f.standard.Lookup(e.ArchStdEvent)
	if err != nil {
		return err
	}
	if len(events) > 0 {
		event := events[0]
		event.Description = cmp.Or(e.BriefDescription, event.Description)
		event.Topic = f.topic
		f.events = append(f.events, event)
		return nil
	}
	metrics, err := f.standard.Metrics()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(metrics, func(m Metric) bool { return strings.EqualFold(m.Name, e.ArchStdEvent) })
	if i < 0 {
		return errors.New("the architecture has no such event or metric")
	}
	standard := metrics[i]
	e.ArchStdEvent = ""
	e.MetricName = cmp.Or(e.MetricName, standard.Name)
	e.MetricExpr = cmp.Or(e.MetricExpr, standard.Formula)
	e.MetricGroup = cmp.Or(e.MetricGroup, strings.Join(standard.Groups, ";"))
	e.BriefDescription = cmp.Or(e.BriefDescription, standard.Description)
	e.ScaleUnit = cmp.Or(e.ScaleUnit, fmt.Sprint(standard.Scale, standard.Unit))
	return f.add(e)
}

func (f *file) event(e *entry) (event Event, err error) {
	event = Event{
		Name:        strings.ToLower(e.EventName),
		Unit:        cmp.Or(unitName(e.Unit), f.unit),
		Description: cmp.Or(e.BriefDescription, e.PublicDescription),
		Topic:       cmp.Or(e.Topic, f.topic),
		Deprecated:  e.Deprecated == "1",
	}
	if event.Scale, event.ScaledUnit, err = splitScale(e.ScaleUnit); err != nil {
		return event, err
	}
	if e.Encoding != "" {
		event.Unit, event.Terms = splitEncoding(e.Encoding)
		return event, nil
	}
	if e.CounterType == "FREERUN" {
		event.Problem = "it is a free-running counter, which the table gives no code for"
	}
	event.Terms, err = e.terms(&event)
	return event, err
}

// unitName returns the kernel's name for a unit.
func unitName(unit string) string {
	unit = strings.ToLower(unit)
	switch unit {
	case "cbo":
		return "uncore_cbox"
	case "sbo":
		return "uncore_sbox"
	case "imph-u":
		return "uncore_arb"
	case "l3pmc", "dfpmc", "umcpmc":
		return "amd_" + strings.TrimSuffix(unit, "pmc")
	case "cpu", "default_core":
		return ""
	}
	if unit == "" || strings.HasPrefix(unit, "cpu_") {
		return unit
	}
	return "uncore_" + strings.TrimSuffix(unit, " ll")
}

// splitScale splits a text such as 6.1e-5MiB after the longest number that starts it.
func splitScale(text string) (scale float64, unit string, err error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, "", nil
	}
	for end := len(text) - len(strings.TrimLeft(text, "0123456789.eE+-")); end > 0; end-- {
		if scale, err := strconv.ParseFloat(text[:end], 64); err == nil && scale > 0 {
			return scale, strings.TrimSpace(text[end:]), nil
		}
	}
	return 0, "", fmt.Errorf("ScaleUnit %q does not start with a positive number, as 100%% does", text)
}

// fixedTerms returns the kernel's code for the event of a fixed counter, where tables have only a placeholder.
func fixedTerms(name string) string {
	switch name {
	case "inst_retired.any":
		return "event=0xc0"
	case "cpu_clk_unhalted.thread", "cpu_clk_unhalted.core":
		return "event=0x3c"
	case "cpu_clk_unhalted.thread_any":
		return "event=0x3c,any=0x1"
	case "cpu_clk_unhalted.ref":
		return "event=0x0,umask=0x3"
	}
	return ""
}

// numbers reads fields, and keeps the first error.
type numbers struct{ err error }

// of reads a number. Of a list of alternatives, which the kernel chooses among, it reads the first.
func (n *numbers) of(text string) uint64 {
	first, _, _ := strings.Cut(text, ",")
	digits := strings.ToLower(strings.TrimSpace(first))
	if digits == "" || digits == "null" {
		return 0
	}
	base := 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits = hex
		base = 16
	}
	value, err := strconv.ParseUint(digits, base, 64)
	if err != nil && n.err == nil {
		n.err = fmt.Errorf("%q is not a number", text)
	}
	return value
}

// terms encodes an event. It sets the event's Problem if a field has no term.
func (e *entry) terms(event *Event) (string, error) {
	var n numbers
	if terms := fixedTerms(event.Name); terms != "" && n.of(e.EventCode) == 0 {
		return terms, n.err
	}
	terms := fmt.Sprintf("event=%#x", n.of(e.EventCode)|n.of(e.ExtSel)<<8)
	switch {
	case e.ConfigCode != "":
		terms = fmt.Sprintf("config=%#x", n.of(e.ConfigCode))
	case strings.EqualFold(e.Counter, "fixed") && strings.HasPrefix(event.Unit, "uncore_"):
		return "event=0xff", nil
	}
	add := func(name string, value uint64) {
		if value != 0 {
			terms += fmt.Sprintf(",%s=%#x", name, value)
		}
	}
	mask := n.of(e.UMask)
	if n.of(e.PortMask)|n.of(e.FCMask) == 0 { // otherwise the extension only repeats those two
		mask |= n.of(e.UMaskExt) << 8
	}
	add("umask", mask)
	for _, field := range [...][2]string{
		{"cmask", e.CounterMask}, {"inv", e.Invert}, {"edge", e.EdgeDetect}, {"any", e.AnyThread}, {"eq", e.Equal},
		{"ch_mask", e.PortMask}, {"fc_mask", e.FCMask}, {"rdwrmask", e.RdWrMask}, {"enallcores", e.EnAllCores},
		{"enallslices", e.EnAllSlices}, {"sliceid", e.SliceID}, {"threadmask", e.ThreadMask},
	} {
		add(field[0], n.of(field[1]))
	}
	switch register := n.of(e.MSRIndex); register {
	case 0:
	case 0x1a6, 0x1a7:
		add("offcore_rsp", n.of(e.MSRValue))
	case 0x3f6:
		add("ldlat", n.of(e.MSRValue))
	case 0x3f7:
		add("frontend", n.of(e.MSRValue))
	default:
		event.Problem = fmt.Sprintf("it needs register %#x, which sideband has no term for", register)
	}
	switch value := n.of(e.FilterValue); {
	case strings.Contains(e.Filter, "="):
		terms += "," + e.Filter
	case value == 0:
	case e.Filter == "Filter1":
		add("config1", value<<32)
	default:
		event.Problem = fmt.Sprintf("it needs the filter %s, which sideband has no term for", e.Filter)
	}
	return terms, n.err
}
