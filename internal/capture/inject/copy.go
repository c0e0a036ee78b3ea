package inject

import (
	"errors"
	"io"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Output says how to write a recording.
type Output struct {
	Pipe       bool // as in [perfdata.Options]
	InMappings bool // put the build ids that were added in the records of the mappings, too
}

// Copy writes the recording to dst, without compression and with all that has been added.
// It takes the records from a second reader of the recording that was surveyed.
func (s *Survey) Copy(dst io.Writer, from *perfdata.Reader, output Output) error {
	if s.header.Auxtrace {
		return errHardwareTrace
	}
	w, err := perfdata.NewWriter(dst, s.events, s.header, perfdata.Options{Pipe: output.Pipe, ByteOrder: from.Layout().ByteOrder()})
	if err != nil {
		return err
	}
	c := copier{survey: s, to: w, inMappings: output.InMappings, jitted: s.jitted}
	for raw, err := range from.Records() {
		if err == nil {
			err = c.copy(raw)
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}

var errHardwareTrace = errors.New("the recording has a hardware trace, which sideband cannot copy")

type copier struct {
	survey     *Survey
	to         *perfdata.Writer
	inMappings bool
	jitted     []*record.Mmap // that are yet to be written
}

func (c *copier) copy(raw record.Raw) error {
	switch raw.Type {
	case record.TypeAttr, record.TypeFeature, record.TypeTracingData, record.TypeBuildID, record.TypeEventType:
		return nil // The header takes their place.
	case record.TypeAuxtrace:
		return errHardwareTrace
	}
	if err := c.addJitted(raw); err != nil {
		return err
	}
	if raw.Type == record.TypeMmap2 && c.inMappings {
		if m, changed := c.withBuildID(raw); changed {
			return c.to.WriteRecord(m)
		}
	}
	return c.to.WriteRaw(raw)
}

// addJitted writes each new mapping before the first record that is no older. That keeps the promise of the rounds.
func (c *copier) addJitted(raw record.Raw) error {
	if len(c.jitted) == 0 {
		return nil
	}
	time, _ := c.to.Layout().Time(raw)
	for ; len(c.jitted) > 0 && c.jitted[0].Time <= time; c.jitted = c.jitted[1:] {
		if err := c.to.WriteRecord(c.jitted[0]); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) withBuildID(raw record.Raw) (m *record.Mmap, changed bool) {
	decoded, _ := c.to.Layout().Decode(raw) // What cannot be decoded is copied as it is.
	m, ok := decoded.(*record.Mmap)
	if !ok {
		return nil, false
	}
	key, isFile := keyOfMapping(m)
	m.BuildID = []byte(c.survey.found[key])
	return m, isFile && len(m.BuildID) > 0
}
