package gcp

import (
	"bytes"
	"context"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"google.golang.org/api/googleapi"

	"hansa/adapters"
)

// The library's own resumable upload copies each chunk into memory and cannot take a new credential
// between chunks, so its three requests are sent here. An upload's ID is the query of its session,
// and a part's receipt is the state of the object's checksum so far.

// made is the receipt of the last part, which makes the object.
const made = "made"

func (d *driver) StartUpload(ctx context.Context, u adapters.Upload) (string, error) {
	if err := d.CheckKey(u.Key); err != nil {
		return "", err
	}
	metadata, err := json.Marshal(described(u.Target))
	if err != nil {
		return "", err
	}
	address := d.uploads + "?uploadType=resumable"
	if !u.Replace {
		address += "&ifGenerationMatch=0"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(metadata))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/json")
	header, _, err := d.send(req)
	if err != nil {
		return "", err
	}
	// Only the query is taken, so that no answer can lead the token to another host.
	location, err := url.Parse(header.Get("Location"))
	if err != nil || !location.Query().Has("upload_id") {
		return "", errors.New("the store named no upload session")
	}
	return location.RawQuery, nil
}

// send reports whether the store answered that the upload is incomplete.
func (d *driver) send(req *http.Request) (header http.Header, incomplete bool, err error) {
	resp, err := d.hc.Do(req)
	if sendErr, ok := errors.AsType[*url.Error](err); ok {
		sendErr.URL = d.uploads // a session's URL is a secret
	}
	if err != nil {
		return nil, false, err
	}
	defer resp.Body.Close()
	if incomplete = resp.StatusCode == http.StatusPermanentRedirect; !incomplete {
		err = Portable(googleapi.CheckResponse(resp))
	}
	_, _ = io.Copy(io.Discard, resp.Body) // frees the connection for the next part
	return resp.Header, incomplete, err
}

// extend adds a part to the checksum of those before it.
func extend(p adapters.Part) (sum []byte, receipt string, err error) {
	h := adapters.NewCRC32C()
	state, err := base64.StdEncoding.DecodeString(p.Before)
	if err == nil && p.Index > 0 {
		err = h.(encoding.BinaryUnmarshaler).UnmarshalBinary(state)
	}
	if err != nil {
		return nil, "", adapters.Errorf(adapters.ErrInvalid, "%w", err)
	}
	if sum, err = adapters.Digest(h, p.Body); err != nil {
		return nil, "", err
	}
	state, err = h.(encoding.BinaryMarshaler).MarshalBinary()
	return sum, base64.StdEncoding.EncodeToString(state), err
}

// PutPart may send bytes again that Google has kept: it ignores those.
func (d *driver) PutPart(ctx context.Context, u adapters.Upload, p adapters.Part) (string, error) {
	sum, receipt, err := extend(p)
	if err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, d.uploads+"?"+u.ID, nil)
	if err != nil {
		return "", err
	}
	span := u.Span(p.Index)
	end := span.Offset + span.Length
	req.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", span.Offset, end-1, u.Size))
	if end == u.Size {
		req.Header.Set("X-Goog-Hash", "crc32c="+base64.StdEncoding.EncodeToString(sum))
	}
	adapters.SetBody(req, p.Body)
	header, incomplete, err := d.send(req)
	var kept int64
	_, _ = fmt.Sscanf(header.Get("Range"), "bytes=0-%d", &kept) // none is too few
	switch {
	case errors.Is(err, errChecksum):
		return "", adapters.ErrDamaged // this session cannot be mended
	case err != nil:
		return "", err
	case !incomplete:
		return made, nil
	case kept+1 < end:
		return "", adapters.Errorf(adapters.ErrUnavailable, "the store kept only some of a part")
	}
	return receipt, nil
}

func (d *driver) FinishUpload(_ context.Context, _ adapters.Upload, receipts []string) error {
	if receipts[len(receipts)-1] != made {
		return errors.New("the store has every part but has not made the object")
	}
	return nil
}

func (d *driver) AbortUpload(ctx context.Context, u adapters.Upload) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodDelete, d.uploads+"?"+u.ID, nil)
	if err != nil {
		return err
	}
	if _, _, err = d.send(req); errors.Is(err, adapters.ErrInvalid) {
		return nil // 499 is how Google confirms it
	}
	return err
}
