package recorder

// BPFAccount is filled once programs are captured.
type BPFAccount struct{}

type capture struct{}

func (*capture) close(Sink) error      { return nil }
func (*Recorder) startCapture()        {}
func (*Recorder) awaitCapture() error  { return nil }
func (*Recorder) drainCapture() error  { return nil }
func (*Recorder) finishCapture() error { return nil }
