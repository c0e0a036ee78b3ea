package record

func newToolRecord(t Type) Record {
	switch t {
	case TypeFinishedRound:
		return new(FinishedRound)
	case TypeFinishedInit:
		return new(FinishedInit)
	}
	return nil
}

// FinishedRound follows one pass over all rings. No record after the next
// FinishedRound is older than any record before this one.
type FinishedRound struct{}

// Type returns [TypeFinishedRound].
func (*FinishedRound) Type() Type { return TypeFinishedRound }

func (*FinishedRound) fields(*codec) {}

// FinishedInit ends the description of what was running when recording began.
type FinishedInit struct{}

// Type returns [TypeFinishedInit].
func (*FinishedInit) Type() Type { return TypeFinishedInit }

func (*FinishedInit) fields(*codec) {}
