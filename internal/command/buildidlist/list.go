package buildidlist

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A binary's id is raw bytes, and empty if the recording has none for it.
type binary struct {
	path, id string
}

func binaryAt(path, id string) binary {
	if strings.HasPrefix(path, machine.KernelName) {
		path = machine.KernelName // without the name of its reference symbol
	}
	return binary{path, id}
}

// A census is what a pass over the records finds.
type census struct {
	machine *machine.Machine
	mapped  []binary // each once, in order
	hit     map[binary]bool
	objects map[*machine.Object]bool
	sample  record.Sample
}

// list returns the binaries that have a build id, or with withHits those that have
// samples. For a recording with no ids at all it returns the latter, as perf does.
func list(r *perfdata.Reader, withHits bool) ([]binary, error) {
	c := census{machine: machine.New(), hit: make(map[binary]bool), objects: make(map[*machine.Object]bool)}
	for raw, err := range record.Order(r.Records(), r.Layout()) {
		if err == nil {
			err = c.add(raw, r.Layout())
		}
		if err != nil {
			return nil, err
		}
	}
	all := c.withHeader(r.Header().BuildIDs)
	withHits = withHits || !slices.ContainsFunc(all, func(b binary) bool { return b.id != "" })
	return slices.DeleteFunc(all, func(b binary) bool {
		if withHits {
			return !c.hit[b]
		}
		return b.id == ""
	}), nil
}

func (c *census) add(raw record.Raw, layout *record.Layout) error {
	switch raw.Type {
	case record.TypeSample:
		err := layout.Sample(raw, &c.sample)
		if err == nil {
			c.addSample(&c.sample)
		}
		return err
	case record.TypeMmap, record.TypeMmap2, record.TypeComm, record.TypeFork, record.TypeExit:
		decoded, err := layout.Decode(raw)
		if err != nil {
			return err
		}
		c.machine.Apply(decoded)
		if m, ok := decoded.(*record.Mmap); ok {
			b := binaryAt(m.Path, string(m.BuildID))
			if _, seen := c.hit[b]; !seen {
				c.mapped, c.hit[b] = append(c.mapped, b), false
			}
		}
	}
	return nil
}

func (c *census) addSample(s *record.Sample) {
	space := &c.machine.Kernel
	if s.Mode != record.ModeKernel {
		space = c.machine.Thread(s.PID, s.TID).Space
	}
	o, _ := space.Find(s.IP)
	if o == nil || c.objects[o] {
		return
	}
	c.objects[o] = true
	switch o.Kind {
	case machine.Kernel:
		c.hit[binary{machine.KernelName, o.BuildID}] = true
	case machine.File, machine.Module:
		c.hit[binary{o.Path, o.BuildID}] = true
	}
}

// withHeader returns the header's binaries, and then the mapped ones that it lacks.
func (c *census) withHeader(ids []record.BuildID) (all []binary) {
	listed := make(map[binary]bool)
	for _, id := range ids {
		b := binaryAt(id.Path, string(id.ID))
		unnamed := binary{path: b.path} // a mapping without an id has the header's
		if !listed[b] {
			all = append(all, b)
		}
		listed[b], listed[unnamed], c.hit[b] = true, true, c.hit[b] || c.hit[unnamed]
	}
	for _, b := range c.mapped {
		if !listed[b] {
			all = append(all, b)
		}
	}
	return all
}
