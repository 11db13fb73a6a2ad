package control

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"gresgen/internal/text/hostlist"
)

// Reservation keeps other users' jobs off some nodes.
type Reservation struct {
	Name  string
	Nodes hostlist.Group
	// Start is zero for one that is to begin at once.
	Start time.Time
	// End and IsMaintenance are only read. gresgen's own have no end, and the flag MAINT.
	End           time.Time
	IsMaintenance bool
	// User may run jobs in it. Comment must be empty where Slurm has none for reservations.
	User, Comment string
}

// Reservations returns all of the cluster's reservations.
func (c Client) Reservations(ctx context.Context) ([]Reservation, error) {
	out, err := c.run(ctx, "scontrol", "--oneliner", "show", "reservations")
	var all []Reservation
	for line := range strings.Lines(out) {
		fields := fieldsOf(line)
		if name := fields["ReservationName"]; name != "" {
			nodes, _ := hostlist.Expand(fields["Nodes"])
			all = append(all, Reservation{
				Name: name, Nodes: nodes, Start: timeOf(fields["StartTime"]), End: timeOf(fields["EndTime"]), User: fields["Users"],
				IsMaintenance: slices.Contains(strings.Split(fields["Flags"], ","), "MAINT"),
			})
		}
	}
	return all, err
}

// Reserve creates a reservation, or gives one that exists other nodes. Without nodes, it deletes it.
// Jobs that are running on the nodes go on.
func (c Client) Reserve(ctx context.Context, r Reservation, exists bool) error {
	name := "ReservationName=" + r.Name
	args := []string{"update", name, "Nodes=" + r.Nodes.String(), "Users=" + r.User}
	switch {
	case len(r.Nodes) == 0:
		args = []string{"delete", name}
	case !exists:
		start := "now+" + strconv.Itoa(int(max(time.Until(r.Start), 0).Round(time.Second)/time.Second))
		args = append([]string{"create"}, args[1:]...)
		args = append(args, "StartTime="+start, "Duration=infinite", "Flags=MAINT,IGNORE_JOBS")
		if r.Comment != "" {
			args = append(args, "Comment="+r.Comment)
		}
	}
	_, err := c.run(ctx, "scontrol", args...)
	return err
}
