package tracefmt

import "errors"

// Formats parses a recording's formats as they are first needed. The zero value is ready.
type Formats struct {
	set  *Set
	byID map[uint64]*Format
}

// Of returns the format of a tracepoint, given the recording's tracing data. If there is none,
// it returns an error the first time, and after that only nil.
func (f *Formats) Of(tracingData []byte, id uint64) (*Format, error) {
	format, asked := f.byID[id]
	if asked {
		return format, nil
	}
	if f.byID == nil {
		f.byID = map[uint64]*Format{}
	}
	format, err := f.parse(tracingData, id)
	f.byID[id] = format
	return format, err
}

func (f *Formats) parse(tracingData []byte, id uint64) (*Format, error) {
	if len(tracingData) == 0 {
		return nil, errors.New("the recording has no tracepoint formats")
	}
	if f.set == nil {
		set, err := Parse(tracingData)
		if err != nil {
			return nil, err
		}
		f.set = set
	}
	return f.set.Format(id)
}
