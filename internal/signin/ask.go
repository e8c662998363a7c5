package signin

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"hansa/internal/desk"
)

// maxAnswer has room for a full page of the audit trail.
const maxAnswer = 32 << 20

// Ask puts one of package desk's questions to the token service.
func Ask[T any](ctx context.Context, s *Service, question string, about any) (answer T, err error) {
	body, err := json.Marshal(about)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.server.url+desk.Path+question, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.Client(adminResource).Do(req)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return answer, failure(resp)
	}
	return answer, json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(&answer)
}
