package tools

import (
	"fmt"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/workspace"
)

// maxNamed keeps a description within what clients pass on to a model.
const maxNamed = 20

func describeRunCode(offer call.Offer) string {
	grant := offer.Grant
	installed := offer.Installed()
	limits := grant.Limits
	kept := "Nothing is kept between calls: no variable, file or installed package."
	if offer.Has(call.Sessions) {
		kept = fmt.Sprintf("Nothing is kept between calls unless they name the same session, which keeps variables, files, installed packages and "+
			"background servers. Use one for work in steps. You may hold %s; each ends after %v without a call, or %v in all.",
			reply.Count(grant.Sessions, "session"), grant.SessionIdle, grant.SessionLife)
	}
	if offer.Emulated() {
		installed += "\nThe CPU is emulated, and about 20 times slower than a real one: prefer numpy and pandas to loops, try things on a sample, and ask for more time."
	}
	return strings.Join([]string{
		"Run Python, JavaScript, TypeScript or bash in a fresh sandbox, and get its stdout, stderr and exit code. " + kept,
		"A last line that is a bare expression is shown, as in a notebook, and Python takes display(), !cmd, %pip install and top-level await. " +
			"Pictures that matplotlib shows, or that are " +
			"saved in the working directory, come back as images. Long output keeps its start and its end.",
		installed,
		describeCodeNetwork(grant, offer.Has(call.Mirror)) + describeDatabases(grant),
		describeFiles(grant),
		fmt.Sprintf("Limits: %g seconds (timeout_seconds may ask for up to %g), %v of memory, %v of disk, %d processes.",
			time.Duration(grant.Timeout).Seconds(), time.Duration(grant.MaxTimeout).Seconds(), grant.Memory, limits.Disk, limits.Processes),
	}, "\n")
}

func codeReachesOut(grant *policy.Grant) bool {
	reach := grant.Network().Reach()
	return reach.CodeOpen || len(reach.Code) > 0 || reach.Pip+reach.NPM+reach.Go+reach.Cargo != ""
}

func describeCodeNetwork(grant *policy.Grant, installs bool) string {
	if !codeReachesOut(grant) && installs {
		return "There is no network. A project's packages come with install."
	} else if !codeReachesOut(grant) {
		return "There is no network, so no package can be installed."
	}
	reach := grant.Network().Reach()
	text := "Network, HTTP and HTTPS only: " + describeHosts(grant, reach, reach.Code, reach.CodeOpen)
	if reach.Pip != "" {
		text += " pip install works, through a mirror."
	}
	if reach.NPM != "" {
		text += " npm install works, through a mirror."
	}
	if reach.Go != "" {
		text += " go get works, through a mirror."
	}
	if reach.Cargo != "" {
		text += " cargo add works, through a mirror."
	}
	for _, secret := range reach.Secrets {
		text += fmt.Sprintf(" The variable %s holds a placeholder that becomes the real secret in the %s header of HTTPS requests to %s.",
			secret.Name, secret.Header, listed(secret.Hosts))
	}
	return text
}

func describeDatabases(grant *policy.Grant) string {
	var names []string
	for _, database := range grant.Network().Databases() {
		names = append(names, "$"+database.Name+map[bool]string{false: " (read-only)", true: " (writable)"}[database.Writable])
	}
	if len(names) == 0 {
		return ""
	}
	return "\nPostgreSQL databases do work: " + listed(names) + ". Each variable holds a URL that needs no password: give it as it is to psql, " +
		"psycopg, SQLAlchemy or pandas.read_sql. Connections end with the call, so in a session connect again, or use pool_pre_ping."
}

func describeFetchURL(offer call.Offer) string {
	grant := offer.Grant
	reach := grant.Network().Reach()
	hosts := "It may reach: " + describeHosts(grant, reach, reach.Fetch, reach.FetchOpen)
	if grant.AskUnlisted {
		hosts += " The user is asked about any other public host."
	}
	return strings.Join([]string{
		"Fetch a URL with GET. A web page comes back as Markdown of its main content, documents as read_file reads them, " +
			"JSON and plain text unchanged, and a picture as an image. Redirects are followed.",
		"A long document comes in parts: the result gives the start_index of the next, which needs no second download. " +
			"find returns only the matching lines, and a #fragment starts at that place.",
		hosts,
		fmt.Sprintf("Limits: %g seconds, %v downloaded.", time.Duration(grant.Timeout).Seconds(), grant.Limits.Download),
	}, "\n")
}

func describeHosts(grant *policy.Grant, reach egress.Reach, named []string, open bool) string {
	var text string
	switch {
	case open && len(named) > 0:
		text = "the public web, and " + listed(named) + "."
	case open:
		text = "the public web."
	case len(named) > 0:
		text = listed(named) + "."
	default:
		return "no host, until the operator adds one with --allow-host."
	}
	if len(reach.Only) > 0 {
		text += " This token is further limited to " + listed(reach.Only) + "."
	}
	switch {
	case open && grant.Trifecta == policy.TrifectaDeny:
		text += " Once a file or other private data has been read, only named hosts stay open."
	case open && grant.Trifecta != policy.TrifectaOff:
		text += " Once a file or other private data has been read, the user is asked first."
	}
	return text
}

func describeReadFile(offer call.Offer) string {
	grant := offer.Grant
	return strings.Join([]string{
		"Read a file or list a folder. Text in any common encoding, PDF, Word, Excel, PowerPoint, OpenDocument, EPUB, RTF and notebooks come back as text, " +
			"a zip or tar archive as a listing, and a picture or a scanned page as an image.",
		"Choose lines with offset and limit, or head, or tail, which is quick even in a huge file. A result that is cut says how to go on. " +
			"find searches a file, a document or a folder.",
		describeFolders(grant),
	}, "\n")
}

func describeFolders(grant *policy.Grant) string {
	folders := grant.Folders().Paths()
	if len(folders) == 0 {
		return "No folder is readable, until the operator grants one."
	}
	text := "It may read only under: " + listed(folders) + ". Credential files such as .env and private keys are refused."
	if windows := grant.Folders().WindowsFolders(); len(windows) > 0 {
		text += " Windows paths work too: " + listed(windows) + "."
	}
	return text
}

func listed(names []string) string {
	text := neutralize.Printable(strings.Join(names[:min(len(names), maxNamed)], ", "))
	if more := len(names) - maxNamed; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// describeFiles is run_code's account of the files that go in and come out.
func describeFiles(grant *policy.Grant) string {
	text := "No folder is granted to this caller, so files cannot be used."
	if folders := grant.Folders().Paths(); len(folders) > 0 && grant.Caller.Can(auth.ReadFile) {
		text = "files gives the code its own copy of up to " + units.Size(workspace.Room(int64(grant.Limits.Disk))).String() + " from: " + listed(folders) +
			". Large folders that git ignores are left out unless named. Edits to the copy are listed, and do not change the host."
	}
	fate := "can be read for a while, by the URIs that the result gives"
	if grant.Output != nil {
		fate = "are saved on the host: tell the user the place that the result gives"
	}
	return text + " Files written to out/ " + fate + ". Other new files are only listed."
}
