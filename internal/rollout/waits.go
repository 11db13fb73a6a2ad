package rollout

import "time"

// wait is what a node waits for. The status, the JSON and the metrics are views of it.
type wait struct {
	Kind waitKind `json:"kind"`
	// Detail is a cause, an obstacle or the name of a reservation.
	Detail string `json:"detail,omitempty"`
	// Until is set only where the wait is sure to end by then.
	Until time.Time `json:"until,omitzero"`
}

// waitKind is empty for a node that can go on. Its values are stored, and are in the JSON and the metrics.
type waitKind string

const (
	forJobs         waitKind = "jobs"
	forEndlessJob   waitKind = "unlimited-job"
	forTurn         waitKind = "turn"
	forRestart      waitKind = "restart"
	forJoiners      waitKind = "other-nodes"
	forOtherRollOut waitKind = "other-roll-out"
	forObstacle     waitKind = "obstacle"
	forOwnCommand   waitKind = "command"
	forCUDA         waitKind = "cuda"
	forReservation  waitKind = "reservation"
	forGap          waitKind = "gap"
	forSlurm        waitKind = "reboot"
	forAnswer       waitKind = "answer"
	forHost         waitKind = "host"
	forAccept       waitKind = "accept"
	forLines        waitKind = "lines"
	forNextRun      waitKind = "next-run"
	forRepair       waitKind = "repair"
	// A node that is leftOut makes the run fail. One that is skipped does not.
	leftOut waitKind = "left-out"
	skipped waitKind = "skipped"
)

// waitRule says what follows from a kind of wait.
type waitRule struct {
	// words come before the detail.
	words string
	// isReserved says that the node's turn is near enough to keep long jobs off it.
	isReserved bool
	// letsRunEnd says that a run does not go on for this node alone.
	letsRunEnd bool
	needsAdmin bool
}

var waitRules = map[waitKind]waitRule{
	"":              {isReserved: true},
	forJobs:         {words: "waiting for jobs", isReserved: true},
	forEndlessJob:   {words: "waiting for a job without a time limit", isReserved: true},
	forTurn:         {words: "waiting for its turn", isReserved: true},
	forRestart:      {words: "waiting for the next restart of the controller (WAVE_SECONDS)", isReserved: true},
	forJoiners:      {words: "waiting for the other nodes whose new Gres= is in the files already", isReserved: true},
	forOtherRollOut: {words: "waiting for another roll-out", isReserved: true},
	forObstacle:     {words: "waiting until the controller can restart, since ", needsAdmin: true},
	forOwnCommand:   {words: "running the command"},
	forCUDA:         {words: "waiting for CUDA to start"},
	forReservation:  {words: "waiting for the end of the reservation "},
	forGap:          {words: "waiting until it is found empty, since it is in the reservation "},
	forSlurm:        {words: "waiting for Slurm to reboot it, or to switch it on or off", isReserved: true},
	forAnswer:       {words: "waiting for it to answer again: ", isReserved: true},
	forHost:         {words: "waiting until it can be reached: ", letsRunEnd: true},
	forAccept:       {words: "waiting for you to accept the result of another node", letsRunEnd: true, needsAdmin: true},
	forLines:        {words: "changed, but its earlier lines have been put back"},
	forNextRun:      {words: "not changed yet", letsRunEnd: true},
	forRepair:       {words: "failed: ", letsRunEnd: true},
	leftOut:         {words: "left out, since ", letsRunEnd: true},
	skipped:         {words: "left out, since ", letsRunEnd: true},
}

func (w wait) rule() waitRule { return waitRules[w.Kind] }

func (w wait) isLeftOut() bool { return w.Kind == leftOut || w.Kind == skipped }

// words describes a node, without any time.
func (r *nodeRecord) words() string {
	if r.Wait.Kind == "" {
		return r.Phase.rule().words
	}
	return r.Wait.rule().words + r.Wait.Detail
}
