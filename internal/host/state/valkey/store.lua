-- Every operation on the store, each of them atomic.
--
-- Keys start with cofferdam:1:, where 1 is the layout's version. IDs and identities in
-- them are SHA-256 digests.
--   meta               the store's generation, and a count of the writes that must not be lost
--   gaps               the counts that were skipped when another server took the store over
--   replicas           each replica's URL and lease
--   revoked, tokens    revocations, and what `token list` shows
--   mark:, reset       private marks and approved hosts
--   nonce:             approvals that have been used
--   docket:, dockets   each subject's open questions and their answers, but not what they show
--   rate:, calls:      each subject's last minute, and leases on its calls under way
--   sessions:, place:  sessions, and the replica that has a session, a change set or output files
--   settling, awaited  present while the store is being restored
--
-- ARGV is the operation, the caller's generation, the most writes that it has seen,
-- its clock in milliseconds, the constants settleFor, awaitFor and leap, and then the
-- operation's own arguments. The answer is the count of writes, and then the
-- operation's own results.
local P = string.sub(KEYS[1], 1, -5)
local META, REVOKED, ROSTER = KEYS[1], P .. 'revoked', P .. 'replicas'
local SETTLING, AWAITED, GAPS = P .. 'settling', P .. 'awaited', P .. 'gaps'
local name, generation, seen, now = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local settleFor, awaitFor, leap = ARGV[5], ARGV[6], tonumber(ARGV[7])
local call = redis.call

-- A server's replication ID changes when it restarts or is promoted. Not every
-- provider shows it. One that has been demoted would still answer reads, from a copy.
local info = redis.pcall('INFO', 'replication')
if type(info) ~= 'string' then info = '' end
if string.find(info, 'role:slave', 1, true) then
  return redis.error_reply('READONLY this server is a replica; the address must lead to the primary')
end
local server = string.match(info, 'master_replid:(%x+)')

local m = call('HMGET', META, 'generation', 'writes', 'lost', 'private_until', 'nonces_from', 'beat', 'paused', 'resumed', 'server', 'since')
local writes = tonumber(m[2]) or 0

-- Lua would write a large number with an exponent.
local function text(n) return string.format('%d', n) end

-- wrote counts a write whose loss would let something through.
local function wrote() writes = call('HINCRBY', META, 'writes', 1) end

local function load(key, field)
  local stored = field and call('HGET', key, field) or not field and call('GET', key)
  return stored and cjson.decode(stored)
end

-- A silence of all replicas is the store's fault, so each gets a moment to return.
local function live(id)
  local r = id and load(ROSTER, id)
  if not r then return nil end
  local paused, resumed = tonumber(m[7]) or 0, tonumber(m[8]) or 0
  if now - (tonumber(m[6]) or 0) > 2000 then
    paused, resumed = tonumber(m[6]) or 0, now
    m[6], m[7], m[8] = now, paused, now
    call('HSET', META, 'beat', text(now), 'paused', text(paused), 'resumed', text(now))
  end
  if r.expires > now or now < resumed + 2000 and r.expires > paused then return r end
end

-- A full store refuses a script's writes only until that has made one, and takes any
-- removal for one.
local function ignoreMaxmemory() call('DEL', P .. 'nothing') end

local function await(...)
  call('SET', SETTLING, 1, 'PX', settleFor)
  if ... then call('SADD', AWAITED, ...) end
  call('PEXPIRE', AWAITED, awaitFor)
end

-- Failover ---------------------------------------------------------------------

-- takeOver runs when the store finds itself on another server, which may lack the last
-- writes. New writes must not make up their number, so the count leaps, and only the
-- replica that made a write knows of it, so all of them are awaited.
local function takeOver()
  local since, homes = math.max(writes + leap, now * 1000), {}
  call('ZADD', GAPS, text(since), text(writes))
  writes, m[10] = since, since
  call('HSET', META, 'writes', text(since), 'since', text(since))
  for _, id in ipairs(call('HKEYS', ROSTER)) do homes[#homes + 1] = load(ROSTER, id).home end
  await(unpack(homes))
end

-- forgot reports whether the caller has seen a write that the store does not have.
local function forgot()
  if seen >= (tonumber(m[10]) or 0) then return seen > writes end
  local kept = call('ZRANGEBYSCORE', GAPS, '(' .. text(seen), '+inf', 'LIMIT', 0, 1)[1]
  return not kept or seen > tonumber(kept)
end

-- Operations in `always` also work while the store is being restored.
local ops, always = {}, {}

-- Replicas ---------------------------------------------------------------------

local function join(privateFor, nonceLife, ...)
  local theirs, ours = tonumber(m[1]), tonumber(generation)
  local behind = ours and (not theirs or theirs < ours or theirs == ours and forgot() or theirs > ours and not m[3])
  if theirs and not behind then return { m[1] } end
  local time = call('TIME')
  local founded = text(math.max(time[1] * 1000 + math.floor(time[2] / 1000), (theirs or 0) + 1, (ours or 0) + 1))
  call('HSET', META, 'generation', founded, 'writes', text(writes))
  if behind then
    call('HSET', META, 'lost', text(now), 'private_until', text(now + privateFor), 'nonces_from', text(now + nonceLife))
  end
  await(...)
  return { founded }
end

function always.joined(home) call('SREM', AWAITED, home) end

local function restoring() return call('EXISTS', SETTLING, AWAITED) > 0 end

-- beat returns the count of revocations made, whether those are all that there are or
-- this home is awaited, and the homes of the live replicas.
function always.beat(id, home, url, lease, copied)
  live(id)
  call('HSET', ROSTER, id, cjson.encode({ home = home, url = url, expires = now + lease, copied = tonumber(copied) }))
  call('HSET', META, 'beat', text(now))
  local standing = not restoring() and 'all' or call('SISMEMBER', AWAITED, home) == 1 and 'awaited' or 'some'
  local answer = { call('HGET', META, 'revocations') or '0', standing }
  for _, other in ipairs(call('HKEYS', ROSTER)) do
    local r = live(other)
    if r then answer[#answer + 1] = r.home else call('HDEL', ROSTER, other) end
  end
  return answer
end

function always.leave(id) call('HDEL', ROSTER, id) end

function ops.peer(id)
  local r = live(id)
  return { r and r.url or nil }
end

function ops.locate(key)
  local holder = call('GET', P .. 'place:' .. key)
  return { live(holder) and holder or nil }
end

function always.place(key, id, ttl)
  local holder = ops.locate(key)[1] or id
  if holder == id then call('SET', P .. 'place:' .. key, id, 'PX', ttl) end
  return { holder }
end
ops.placeNew = always.place

function always.unplace(key, id)
  if call('GET', P .. 'place:' .. key) == id then call('DEL', P .. 'place:' .. key) end
end

-- Revocations and tokens ---------------------------------------------------------

function always.revoke(...)
  if call('SADD', REVOKED, ...) > 0 then
    wrote()
    call('HINCRBY', META, 'revocations', 1)
  end
  return { call('HGET', META, 'revocations') or '0' }
end

function always.uncopied(count)
  for _, id in ipairs(call('HKEYS', ROSTER)) do
    local r = live(id)
    if r and r.copied < tonumber(count) then return { id } end
  end
end

function ops.revoked(key) return { call('SISMEMBER', REVOKED, key) == 1 and key or nil } end
function always.revocations() return call('SMEMBERS', REVOKED) end
function always.forget(key) call('SREM', REVOKED, key) end

function always.publish(id, description, expires)
  call('HSET', P .. 'tokens', id, cjson.encode({ description = description, expires = tonumber(expires) }))
end

function always.tokens()
  local all = {}
  for _, id in ipairs(call('HKEYS', P .. 'tokens')) do
    local token = load(P .. 'tokens', id)
    if token.expires > now then all[#all + 1] = token.description else call('HDEL', P .. 'tokens', id) end
  end
  return all
end

-- Marks --------------------------------------------------------------------------

-- mark returns an identity's record, less what has lapsed. After a loss everyone is
-- private, but for subjects that have been reset since.
local function mark(key)
  local k = load(P .. 'mark:' .. key) or { private = 0, despite = {}, unlisted = {} }
  local everyone = tonumber(m[4]) or 0
  if everyone > k.private and call('HGET', P .. 'reset', string.sub(key, 1, 32)) ~= m[4] then k.private = everyone end
  if now > k.private then k.private, k.despite = 0, {} end
  for host, expires in pairs(k.unlisted) do
    if now > expires then k.unlisted[host] = nil end
  end
  return k
end

local function keep(key, subject, k)
  local last = math.max(k.private, now)
  for _, expires in pairs(k.unlisted) do last = math.max(last, expires) end
  k.subject = subject
  call('SET', P .. 'mark:' .. key, cjson.encode(k), 'PX', text(last - now + 60000))
  wrote()
end

function always.markPrivate(key, subject, expires, step)
  local k = mark(key)
  if k.private < tonumber(expires) then
    k.private = expires + step
    keep(key, subject, k)
  end
end

function always.approve(key, subject, host, despite, unlistedUntil, most)
  local k = mark(key)
  local function add(list, value)
    local n = 0
    for _ in pairs(list) do n = n + 1 end
    local fits = list[host] or n < tonumber(most)
    list[host] = value
    return fits
  end
  if despite == 'true' and not add(k.despite, true) or unlistedUntil ~= '' and not add(k.unlisted, tonumber(unlistedUntil)) then
    return { 'full' }
  end
  keep(key, subject, k)
end

-- check returns "p" if private, and each host after a "d" or a "u".
function ops.check(key)
  local k, answer = mark(key), {}
  if k.private > 0 then answer[1] = 'p' end
  for host in pairs(k.despite) do answer[#answer + 1] = 'd' .. host end
  for host in pairs(k.unlisted) do answer[#answer + 1] = 'u' .. host end
  return answer
end

-- reset is rare, and the operator's, so it may look at every key.
function ops.reset(subject)
  local forgotten = {}
  for _, key in ipairs(call('KEYS', P .. 'mark:' .. subject .. '*')) do
    local k = mark(string.sub(key, #P + 6))
    if k.private > 0 or next(k.unlisted) then forgotten[#forgotten + 1] = k.subject end
    call('DEL', key)
  end
  if #forgotten == 0 and mark(subject).private > 0 then forgotten[1] = '' end
  if subject == '' then
    call('HDEL', META, 'private_until')
    call('DEL', P .. 'reset')
  elseif m[4] then
    call('HSET', P .. 'reset', subject, m[4])
  end
  return forgotten
end

-- Nonces and quotas ----------------------------------------------------------------

function ops.spend(nonce, expires)
  expires = tonumber(expires)
  if now > expires or expires <= (tonumber(m[5]) or 0) then return { 'expired' } end
  if not call('SET', P .. 'nonce:' .. nonce, 1, 'NX', 'PX', text(expires - now + 60000)) then return { 'spent' } end
  wrote()
end

function ops.take(key, most, unique)
  key, most = P .. 'rate:' .. key, tonumber(most)
  call('ZREMRANGEBYSCORE', key, '-inf', text(now - 60000))
  if call('ZCARD', key) >= most then
    return { text(call('ZRANGE', key, -most, -most, 'WITHSCORES')[2] + 60000 - now) }
  end
  call('ZADD', key, text(now), unique)
  call('PEXPIRE', key, 120000)
end

-- occupy also renews a place that its caller has.
function ops.occupy(key, most, unique, lease)
  key = P .. 'calls:' .. key
  call('ZREMRANGEBYSCORE', key, '-inf', text(now))
  if not call('ZSCORE', key, unique) and call('ZCARD', key) >= tonumber(most) then return { 'full' } end
  call('ZADD', key, text(now + lease), unique)
  call('PEXPIRE', key, 2 * lease)
end

-- enter is take and then occupy.
function ops.enter(key, most, unique, lease, perMinute)
  return tonumber(perMinute) > 0 and ops.take(key, perMinute, unique) or ops.occupy(key, most, unique, lease)
end

function always.vacate(key, unique) call('ZREM', P .. 'calls:' .. key, unique) end

-- Dockets ------------------------------------------------------------------------

-- One from before a loss may have a yes that has been used since.
local function docket(key)
  local d = load(key)
  return d and d.generation == generation and d.text or nil
end

function ops.docket(key) return { docket(P .. 'docket:' .. key) } end

function ops.dockets()
  local all = {}
  for _, key in ipairs(call('SMEMBERS', P .. 'dockets')) do
    local found = docket(P .. 'docket:' .. key)
    if found then all[#all + 1] = found else call('SREM', P .. 'dockets', key) end
  end
  return all
end

function ops.swapDocket(key, was, new, ttl)
  if (ops.docket(key)[1] or '') ~= was then return end
  if new == '' then
    call('DEL', P .. 'docket:' .. key)
    call('SREM', P .. 'dockets', key)
  else
    call('SET', P .. 'docket:' .. key, cjson.encode({ generation = generation, text = new }), 'PX', ttl)
    call('SADD', P .. 'dockets', key)
    call('PEXPIRE', P .. 'dockets', ttl)
  end
  wrote()
  return { 'swapped' }
end

-- Sessions -----------------------------------------------------------------------

-- keepSession returns "full" and the names that the subject holds, if most is given and reached.
function always.keepSession(subject, id, holder, record, most, ttl)
  local key, new = P .. 'sessions:' .. subject, cjson.decode(record)
  local function counts(s) return not s.name:find('^server:') end
  if most ~= '' and counts(new) then
    local held = { 'full' }
    for _, other in ipairs(call('HKEYS', key)) do
      local s = load(key, other)
      local old = cjson.decode(s.record)
      if old.issuer == new.issuer and not old.ended and counts(old) and live(s.holder) then held[#held + 1] = old.name end
    end
    if #held > tonumber(most) then return held end
  end
  local s = load(key, id) or {}
  s.holder, s.record = holder, record
  call('HSET', key, id, cjson.encode(s))
  call('PEXPIRE', key, ttl)
end

-- sessions returns each record after an "h" if its holder lives, or else a "-".
function ops.sessions(subject)
  local all = {}
  for _, key in ipairs(subject ~= '' and { P .. 'sessions:' .. subject } or call('KEYS', P .. 'sessions:*')) do
    for _, id in ipairs(call('HKEYS', key)) do
      local s = load(key, id)
      all[#all + 1] = (live(s.holder) and 'h' or '-') .. s.record
    end
  end
  return all
end

function always.dismiss(subject, id)
  local s = load(P .. 'sessions:' .. subject, id)
  if s then
    s.dismissed = true
    call('HSET', P .. 'sessions:' .. subject, id, cjson.encode(s))
  end
end

function always.dismissed(subject, id)
  local s = load(P .. 'sessions:' .. subject, id)
  return { not s and 'missing' or s.dismissed and 'yes' or 'no' }
end

function always.dropSession(subject, id) call('HDEL', P .. 'sessions:' .. subject, id) end

------------------------------------------------------------------------------------

-- Revoking must work on a full store too, and so must what it waits for.
local evenWhenFull = { join = true, joined = true, beat = true, publish = true, revoke = true, uncopied = true }
if evenWhenFull[name] then ignoreMaxmemory() end

if server and server ~= m[9] then
  ignoreMaxmemory()
  if m[9] then takeOver() end
  call('HSET', META, 'server', server)
end

local op = join
if name ~= 'join' then
  if m[1] ~= generation or forgot() then return redis.error_reply('LOST') end
  op = always[name]
  if not op and restoring() then return redis.error_reply('RESTORING') end
  op = op or ops[name]
end
local answer = op(unpack(ARGV, 8)) or {}
table.insert(answer, 1, text(writes))
return answer
