package eventtable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
)

// MaxFileSize is several times the size of the largest table that a vendor publishes.
const MaxFileSize = 64 << 20

// Event is a vendor's event.
type Event struct {
	Name        string // in lower case
	Unit        string // in sysfs, without an instance's number; empty for any core
	Terms       string // as in sysfs
	Description string
	Topic       string
	Scale       float64 // 0 for none
	ScaledUnit  string
	Deprecated  bool
	Problem     string // why it cannot be counted, if it cannot
}

// Metric is a formula over events.
type Metric struct {
	Name        string
	Formula     string // in perf's language
	Groups      []string
	Core        string  // the kind of core that it is for, on a hybrid CPU
	Scale       float64 // multiplies the formula's value to give Unit
	Unit        string
	Description string
	Constraint  string // perf's word for when its events cannot be grouped
	SampleWith  string // an event whose samples show the code behind it
	Source      string // the file
}

// Table is the events and metrics of one CPU. It is safe for concurrent use.
type Table struct {
	mu    sync.Mutex
	files []*file
	perf  string // the program that listed the events, if one did
}

// OfFile returns the table that one file holds.
func OfFile(path string) *Table { return &Table{files: []*file{{path: path}}} }

// Empty reports whether no table was found.
func (t *Table) Empty() bool { return len(t.files) == 0 }

// Lookup returns the events of one name, in any case: one for each unit that has it.
func (t *Table) Lookup(name string) ([]Event, error) {
	name = strings.ToLower(name)
	var found []Event
	// A file of metrics names events too, but defines none.
	defines := func(f *file) bool { return f.has(`"`+name+`"`) && (f.has(`"eventname"`) || f.has(`"archstdevent"`)) }
	err := t.each(defines, func(f *file) {
		for _, e := range f.events {
			if e.Name == name {
				found = append(found, e)
			}
		}
	})
	for i := 0; err == nil && t.perf != "" && i < len(found); i++ {
		err = widen(t.perf, &found[i])
	}
	return found, err
}

// Events returns all the events.
func (t *Table) Events() (events []Event, err error) {
	err = t.each(func(*file) bool { return true }, func(f *file) { events = append(events, f.events...) })
	return events, err
}

// Metrics returns all the metrics.
func (t *Table) Metrics() (metrics []Metric, err error) {
	// A user's own file must be checked, whatever it holds.
	defines := func(f *file) bool { return len(t.files) == 1 || f.has(`"metric`) }
	err = t.each(defines, func(f *file) { metrics = append(metrics, f.metrics...) })
	return metrics, err
}

// each parses and visits the files whose text is of interest. Searching it takes a small part of parsing's time.
func (t *Table) each(interesting func(*file) bool, visit func(*file)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.files {
		if !f.parsed {
			if err := f.read(); err != nil {
				return err
			}
			if !interesting(f) {
				continue
			}
			if err := f.parse(); err != nil {
				return err
			}
		}
		visit(f)
	}
	return nil
}

type file struct {
	path        string
	unit, topic string // for the entries that name none
	standard    *Table // what ArchStdEvent refers to

	text, lower []byte // from reading until parsing
	parsed      bool
	events      []Event
	metrics     []Metric
}

// has reports whether a file that has been read contains a text, in any case.
func (f *file) has(lowerText string) bool { return bytes.Contains(f.lower, []byte(lowerText)) }

func readLimited(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var text bytes.Buffer
	if info, err := f.Stat(); err == nil {
		text.Grow(int(min(info.Size(), MaxFileSize)) + bytes.MinRead)
	}
	if _, err := text.ReadFrom(io.LimitReader(f, MaxFileSize+1)); err != nil {
		return nil, err
	}
	if text.Len() > MaxFileSize {
		return nil, fmt.Errorf("%s: a table may have at most %d MiB", path, MaxFileSize>>20)
	}
	return bytes.TrimPrefix(text.Bytes(), []byte("\ufeff")), nil
}

func (f *file) read() (err error) {
	if f.lower != nil {
		return nil
	}
	if f.text, err = readLimited(f.path); err != nil {
		return err
	}
	f.lower = make([]byte, len(f.text))
	for i, c := range f.text {
		// Setting this bit lowers a letter. It is much faster than bytes.ToLower on a file that is not all ASCII.
		if c-'A' < 26 {
			c |= 0x20
		}
		f.lower[i] = c
	}
	return nil
}

// Check reports the first fault in the text of a table.
func Check(name string, text []byte) error { return (&file{path: name, text: text}).parse() }

func (f *file) parse() error {
	// Intel's files wrap their entries in an object, and perf's are a bare array.
	var content struct{ Events, Metrics []entry }
	var err error
	if bytes.HasPrefix(bytes.TrimSpace(f.text), []byte("[")) {
		err = json.Unmarshal(f.text, &content.Events)
	} else {
		err = json.Unmarshal(f.text, &content)
	}
	if err != nil {
		return f.locate(err)
	}
	f.events = nil
	f.metrics = nil
	for _, entries := range [][]entry{content.Events, content.Metrics} {
		for i := range entries {
			e := &entries[i]
			if err := f.add(e); err != nil {
				name := e.EventName + e.MetricName + e.ArchStdEvent
				return f.errorAt(bytes.Index(f.text, []byte(`"`+name+`"`)), fmt.Errorf("%s: %w", name, err))
			}
		}
	}
	f.parsed = true
	f.text = nil
	f.lower = nil
	return nil
}

func (f *file) locate(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return f.errorAt(int(syntax.Offset)-1, err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return f.errorAt(int(wrong.Offset)-1, fmt.Errorf("a JSON %s is out of place in %q", wrong.Value, wrong.Field))
	}
	return fmt.Errorf("%s: %w", f.path, err)
}

func (f *file) errorAt(offset int, err error) error {
	before := f.text[:min(max(offset, 0), len(f.text))]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := len(before) - bytes.LastIndexByte(before, '\n')
	return fmt.Errorf("%s:%d:%d: %w", f.path, line, column, err)
}
