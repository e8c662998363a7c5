package login

import (
	"context"
	"encoding/json"
	"strings"

	"hansa/internal/database"
	"hansa/sts/assertion"
	"hansa/sts/identity"
	"hansa/sts/secret"
)

const maxParticipants = 256 << 10 // bytes

// A Participant is a party that must be told when a session ends.
type Participant struct {
	Protocol string           `json:"protocol"`
	Party    string           `json:"party"` // an identifier, or a client's id
	Index    string           `json:"index,omitempty"`
	Name     assertion.NameID `json:"name,omitzero"`
	Reply    string           `json:"reply,omitempty"`
	// Home is set, to the ID of one, for the token service that signed the person in. Its
	// Reply is where it signs them out, if it does.
	Home string `json:"home,omitempty"`
}

func (p Participant) isHome() bool { return p.Home != "" }

func (p Participant) line() string {
	text, _ := json.Marshal(p) // of strings
	return string(text) + "\n"
}

// Index returns what a party knows the session with that key by. No two parties
// have the same, so they cannot match their visitors by it.
func Index(key, party string) string { return "_" + secret.Hash(key + "\x00" + party)[:40] }

// Has reports whether the session had a participant when it was read.
func (s *Session) Has(p Participant) bool { return strings.Contains(s.participants, p.line()) }

// Join adds a participant, in the transaction that gives it a token.
func (s *Session) Join(ctx context.Context, tx *database.Tx, p Participant) error {
	switch {
	case s.Has(p):
		return nil
	case len(s.participants) > maxParticipants:
		return identity.Refuse("the session has signed in to too many applications; sign out first")
	}
	return onSession(ctx, tx, `UPDATE sts_sessions SET participants = participants || $2 WHERE id = $1`, s.Key, p.line())
}

// Participants returns the session's participants, each once.
func (s *Session) Participants() []Participant { return decodeParticipants(s.participants) }

func decodeParticipants(lines string) (all []Participant) {
	seen := map[Participant]bool{}
	for line := range strings.Lines(lines) {
		var p Participant
		if json.Unmarshal([]byte(line), &p) == nil && !seen[p] {
			all, seen[p] = append(all, p), true
		}
	}
	return all
}

// withHome adds a Home to a session's participants, in place of an earlier sign-in there.
func withHome(lines string, home Participant) string {
	var kept strings.Builder
	for _, p := range decodeParticipants(lines) {
		if p.Home != home.Home {
			kept.WriteString(p.line())
		}
	}
	return kept.String() + home.line()
}
