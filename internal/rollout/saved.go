package rollout

import "time"

// slurmctld does not save a drain or a reservation at once, and a power cut loses what it has not saved.
// A node could then get a job in the middle of its change, or stay reserved after the roll-out has finished.

// saveDelay is Slurm's SAVE_MAX_WAIT of 5 seconds, a second until slurmctld looks at its clock, and one to write.
const saveDelay = 7 * time.Second

// noteUnsaved follows each change of a node's state or of a reservation.
func (e *engine) noteUnsaved() { e.savedBy = e.cluster.Now().Add(saveDelay) }

// waitUntilSaved ends early at a signal.
func (e *engine) waitUntilSaved() error {
	for e.cluster.Now().Before(e.savedBy) {
		if e.interrupt.Err() != nil {
			return errInterrupted
		}
		e.cluster.Sleep(e.interrupt, 250*time.Millisecond)
	}
	return nil
}
