package object

// Discard closes a store that is being replaced, and lets go of all that it has read.
// Only its BPF programs may still be used, and nothing meanwhile.
func (s *Store) Discard() error {
	err := s.Close()
	*s = Store{options: s.options, closed: true}
	return err
}

// ForgetJITs drops the symbols of JITs, so that their files are read again.
func (s *Store) ForgetJITs() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.jits)
}

// Files returns how many files the store has been asked for.
func (s *Store) Files() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.files)
}
