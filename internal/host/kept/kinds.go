package kept

import (
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/seam"
)

// A Kind is the terms on which one sort of thing is kept.
type Kind struct {
	// Name is also the rule by which a token is denied one.
	Name string
	// Life is how long one lasts. A session's comes from its profile.
	Life time.Duration
	// PerOwner keeps a busy subject from pushing out everyone else's.
	PerOwner, InAll Bound

	// scope is what a token needs to have one.
	scope string
	// folder is where in the home they are, for every process and across restarts.
	// Without one they are in this process, and end with it.
	folder string
	// bare files hold only the body, for a person's own programs to open. Have has none of them.
	bare bool
	// place is how other replicas find one.
	place placement
	// fedBy and cure end the sentences of a denial.
	fedBy, cure string
}

// A Bound is the most that may be kept. A field that is zero sets no limit.
type Bound struct {
	Records int
	Bytes   int64
}

// The kinds.
var (
	// Session is a box that lasts from call to call. Its ID is the caller's name for it.
	// Package sessions has the box, and refuses one too many rather than evict another.
	Session = &Kind{
		Name: "session", scope: auth.RunCode, place: byName,
		fedBy: "the session has used", cure: "use a token like the one that began it, or name another session",
	}
	// Output is the files that one call left in out/. An hour is long enough to
	// finish a conversation's turn and download. Each takes a descriptor.
	Output = &Kind{
		Name: "output", scope: auth.RunCode, place: byCall, Life: time.Hour,
		PerOwner: Bound{50, 256 << 20}, InAll: Bound{500, 1 << 30},
		fedBy: "the code that made the file had", cure: "use a token like the one that ran it",
	}
	// Log is all that one call printed, if its result had no room for that.
	Log = &Kind{
		Name: "log", scope: auth.RunCode, place: byCall, Life: time.Hour,
		PerOwner: Bound{50, 256 << 20}, InAll: Bound{500, 1 << 30},
		fedBy: "the code that printed it had", cure: "use a token like the one that ran it",
	}
	// Job is a background call with its logs: while it runs, and then for its Life.
	Job = &Kind{
		Name: "job", scope: auth.RunCode, place: byCall, Life: time.Hour,
		PerOwner: Bound{50, 256 << 20}, InAll: Bound{500, 1 << 30},
		fedBy: "the background call has", cure: "use a token like the one that started it",
	}
	// Changes is what one call changed in its copy of files, until it is applied.
	Changes = &Kind{
		Name: "changes", scope: auth.WriteFile, place: byCall, folder: "changes", Life: time.Hour,
		PerOwner: Bound{32, 64 << 20}, InAll: Bound{4096, 1 << 30},
		fedBy: "the code that made the changes had", cure: "use a token like the one that ran it",
	}
	// Commits is a git bundle of what code committed or stashed in one repository.
	Commits = &Kind{
		Name: "commits", folder: "commits", bare: true, Life: time.Hour,
		PerOwner: Bound{64, 128 << 20}, InAll: Bound{4096, 1 << 30},
	}
	// Unapplied is word of the work that an ended session left. Its ID is the session's.
	Unapplied = &Kind{Name: "unapplied", scope: auth.RunCode, Life: time.Hour, PerOwner: Bound{Records: 16}, InAll: Bound{Records: 256}}
	// Question is what a person is shown. Package questions has its answer, and finds its
	// replica. An hour is as long as the change set that it may be about.
	Question = &Kind{
		Name: "question", scope: auth.Approve, folder: "questions", Life: time.Hour,
		PerOwner: Bound{32, 256 << 20}, InAll: Bound{4096, 1 << 30},
		fedBy: "the call that asked had", cure: "use a token with the groups, roots and hosts of the one that asked",
	}
	// Page is a converted page while a caller reads on, so that the parts come from one
	// download and join up. It lasts long enough to read a document through.
	Page = &Kind{
		Name: "page", scope: auth.FetchURL, Life: 10 * time.Minute,
		PerOwner: Bound{16, 32 << 20}, InAll: Bound{Bytes: 32 << 20},
		fedBy: "the page came from", cure: "fetch it again",
	}
)

// KeyOf is the key of one of a caller's things.
func KeyOf(who auth.Caller, kind *Kind, id string) Key {
	if seam.Off("owner") {
		return Key{kind, "anyone", id}
	}
	return Key{kind, who.Identity(), id}
}

// A share is what one record takes of its kind's bounds.
type share struct {
	owner  string
	size   int64
	lapsed bool
	// busy counts for nothing, and stays.
	busy bool
}

// overflow says which of a kind's records must go, given all of them with the oldest
// first. Those of the asking owner go until that is within its own bound, and then
// those of whoever holds most.
func (k *Kind) overflow(all []share, asking string) (goes []bool) {
	goes = make([]bool, len(all))
	var total Bound
	held := map[string]Bound{}
	add := func(s share, n int) {
		theirs := held[s.owner]
		held[s.owner] = Bound{theirs.Records + n, theirs.Bytes + int64(n)*s.size}
		total = Bound{total.Records + n, total.Bytes + int64(n)*s.size}
	}
	for i, s := range all {
		if goes[i] = s.lapsed; !s.lapsed && !s.busy {
			add(s, 1)
		}
	}
	most := func(amount func(Bound) int64) string {
		owner := asking
		for _, s := range all {
			if amount(held[s.owner]) > amount(held[owner]) {
				owner = s.owner
			}
		}
		return owner
	}
	for {
		var owner string
		switch {
		case k.PerOwner.tooMany(held[asking]), k.PerOwner.tooLarge(held[asking]):
			owner = asking
		case k.InAll.tooLarge(total):
			owner = most(func(b Bound) int64 { return b.Bytes })
		case k.InAll.tooMany(total):
			owner = most(func(b Bound) int64 { return int64(b.Records) })
		default:
			return goes
		}
		for i, s := range all {
			if s.owner == owner && !goes[i] && !s.busy {
				goes[i] = true
				add(s, -1)
				break
			}
		}
	}
}

func (b Bound) tooMany(held Bound) bool  { return b.Records > 0 && held.Records > b.Records }
func (b Bound) tooLarge(held Bound) bool { return b.Bytes > 0 && held.Bytes > b.Bytes }
