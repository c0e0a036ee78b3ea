//go:build linux

package meter

// FollowRoster has accounts for cgroups, and follows none until Enrol.
func (s *Share) FollowRoster(accounts int) (*Follower, error) { return s.followCgroups(nil, accounts) }

// Enrol starts to credit a cgroup to an account, on top of what that holds.
func (f *Follower) Enrol(id uint64, account int) error {
	if err := f.collection.Maps["followed"].Put(id, uint32(account)); err != nil {
		return Explain("follow a cgroup", err)
	}
	return nil
}

// Dismiss stops crediting a cgroup.
func (f *Follower) Dismiss(id uint64) error { return f.collection.Maps["followed"].Delete(id) }
