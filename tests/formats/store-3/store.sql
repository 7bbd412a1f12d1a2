--
-- PostgreSQL database dump
--

\restrict AUabet5UEUYjahSsqJvCmXUVW6cku8HsBVuGMD4nBF4F5sYrfeTM1chhpMJDnHe

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: corate_credits; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_credits (
    sequence bigint NOT NULL,
    place integer NOT NULL,
    user_key bigint NOT NULL,
    item_id text NOT NULL,
    act text NOT NULL,
    "time" bigint NOT NULL,
    list_id bytea,
    placement text,
    basket_key bytea,
    quantity double precision NOT NULL,
    revenue double precision NOT NULL
);


--
-- Name: corate_experiments; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_experiments (
    name text NOT NULL,
    placement text NOT NULL,
    metric text NOT NULL,
    arms text NOT NULL,
    started bigint NOT NULL,
    ended bigint,
    result text
);


--
-- Name: corate_items; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_items (
    item_id text NOT NULL,
    facts text NOT NULL,
    sequence bigint NOT NULL
);


--
-- Name: corate_lists; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_lists (
    id bytea NOT NULL,
    "time" bigint NOT NULL,
    user_key bigint,
    placement text NOT NULL,
    items text NOT NULL,
    first_rank integer NOT NULL,
    model bigint NOT NULL,
    experiment text,
    arm text,
    watched text,
    trial text
);


--
-- Name: corate_log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_log (
    sequence bigint NOT NULL,
    place integer NOT NULL,
    user_key bigint,
    event_key bytea,
    action text,
    user_id text,
    item_id text,
    "time" bigint,
    value double precision,
    event text,
    role text,
    basket text,
    known double precision,
    list_id text,
    "position" integer,
    revenue double precision,
    context text
);
ALTER TABLE ONLY public.corate_log ALTER COLUMN user_id SET STATISTICS 0;
ALTER TABLE ONLY public.corate_log ALTER COLUMN basket SET STATISTICS 0;
ALTER TABLE ONLY public.corate_log ALTER COLUMN list_id SET STATISTICS 0;
ALTER TABLE ONLY public.corate_log ALTER COLUMN context SET STATISTICS 0;


--
-- Name: corate_members; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_members (
    user_key bigint NOT NULL,
    experiment text NOT NULL,
    arm text NOT NULL,
    joined bigint NOT NULL,
    past_events double precision NOT NULL,
    past_revenue double precision NOT NULL,
    value double precision DEFAULT 0 NOT NULL
);


--
-- Name: corate_quality; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_quality (
    generation bigint NOT NULL,
    "time" bigint NOT NULL,
    users integer NOT NULL,
    hits integer NOT NULL
);


--
-- Name: corate_retired; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_retired (
    sequence bigint NOT NULL,
    place integer NOT NULL,
    remaining double precision NOT NULL,
    buyer_key bigint,
    merged bigint NOT NULL
);


--
-- Name: corate_state; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_state (
    id integer NOT NULL,
    version integer NOT NULL,
    identity text NOT NULL,
    sequence bigint NOT NULL,
    refit bigint NOT NULL,
    logged bigint DEFAULT 0 NOT NULL,
    items bigint DEFAULT 0 NOT NULL,
    erased bigint DEFAULT 0 NOT NULL,
    checkpointed bigint DEFAULT 0 NOT NULL,
    forced bigint DEFAULT 0 NOT NULL,
    rolled_back bigint DEFAULT 0 NOT NULL,
    pruned bigint DEFAULT 0 NOT NULL,
    recorded bigint DEFAULT 0 NOT NULL,
    credited bigint DEFAULT 0 NOT NULL
);


--
-- Name: corate_sums; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_sums (
    day integer NOT NULL,
    placement text NOT NULL,
    lists bigint DEFAULT 0 NOT NULL,
    clicks bigint DEFAULT 0 NOT NULL,
    purchases bigint DEFAULT 0 NOT NULL,
    returns bigint DEFAULT 0 NOT NULL,
    revenue double precision DEFAULT 0 NOT NULL
);


--
-- Name: corate_trials; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_trials (
    placement text NOT NULL,
    item_id text NOT NULL,
    shown bigint NOT NULL,
    clicks bigint NOT NULL,
    started bigint NOT NULL,
    changed bigint NOT NULL
);


--
-- Name: corate_writes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_writes (
    sequence bigint NOT NULL
);


--
-- Data for Name: corate_credits; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_credits VALUES (1799135496926962, 0, -8739350054999860567, '1', 'click', 1799135496000000, '\x06644de03240f65f8b367b9b', 'home', NULL, 1, 0);
INSERT INTO public.corate_credits VALUES (1799135496932020, 0, -8739350054999860567, '1', 'purchase', 1799135496000000, '\x06644de03240f65f8b367b9b', 'home', NULL, 1, 12.5);
INSERT INTO public.corate_credits VALUES (1799135496950480, 0, 3605572567721858445, '1', 'click', 1799135496000000, '\x06644de032b0b15f8b367b9b', 'home', NULL, 1, 0);
INSERT INTO public.corate_credits VALUES (1799135496955326, 0, 3605572567721858445, '1', 'purchase', 1799135496000000, '\x06644de032b0b15f8b367b9b', 'home', NULL, 1, 12.5);
INSERT INTO public.corate_credits VALUES (1799135496989781, 0, -6940832613678829630, '1', 'click', 1799135496000000, '\x06644de0332e555f8b367b9b', 'home', NULL, 1, 0);
INSERT INTO public.corate_credits VALUES (1799135496994625, 0, -6940832613678829630, '1', 'purchase', 1799135496000000, '\x06644de0332e555f8b367b9b', 'home', NULL, 1, 12.5);
INSERT INTO public.corate_credits VALUES (1799135497009295, 0, 1968904570522557204, '1', 'click', 1799135497000000, '\x06644de0339ade5f8b367b9b', 'home', NULL, 1, 0);
INSERT INTO public.corate_credits VALUES (1799135497014222, 0, 1968904570522557204, '1', 'purchase', 1799135497000000, '\x06644de0339ade5f8b367b9b', 'home', NULL, 1, 12.5);
INSERT INTO public.corate_credits VALUES (1799135505510970, 0, 1968904570522557204, 'sku-2', 'purchase', 1799135505000000, NULL, NULL, NULL, 1, 0);
INSERT INTO public.corate_credits VALUES (1799135497070282, 0, -6070971502500507775, '1', 'click', 1799135497000000, '\x06644de0348cff5f8b367b9b', 'home', NULL, 1, 0);
INSERT INTO public.corate_credits VALUES (1799135497073255, 0, -6070971502500507775, '1', 'purchase', 1799135497000000, '\x06644de0348cff5f8b367b9b', 'home', NULL, 0, 10);
INSERT INTO public.corate_credits VALUES (1799135497076246, 1, 1968904570522557204, '8', 'purchase', 1799135497000000, NULL, NULL, '\x0c27fe4de4f1108ae692944866c05fe9', 1, 0);
INSERT INTO public.corate_credits VALUES (1799135497053189, 0, -6940832613678829630, '1', 'click', 1799135497000000, '\x06644de03444405f8b367b9b', 'home', NULL, 1, 0);
INSERT INTO public.corate_credits VALUES (1799135497056976, 0, -6940832613678829630, '1', 'purchase', 1799135497000000, '\x06644de03444405f8b367b9b', 'home', NULL, 1, 12.5);


--
-- Data for Name: corate_experiments; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_experiments VALUES ('variety', 'home', 'revenue', '{"a": {}, "b": {"diversity": 0.3}}', 1799135495697534, NULL, NULL);
INSERT INTO public.corate_experiments VALUES ('ended', 'cart', 'revenue', '{"a": {}, "b": {"diversity": 0.3}}', 1799135496570309, 1799135497915040, '{"name":"ended","placement":"cart","metric":"revenue","started":"2027-01-05T07:51:36Z","ended":"2027-01-05T07:51:37Z","verdict":null,"summary":"It ended with no clear winner.","users_needed":null,"warning":null,"made_up":false,"arms":[{"arm":"a","options":{},"share":0.5,"users":2,"value":11.25,"lift":null,"low":null,"high":null},{"arm":"b","options":{"diversity":0.3},"share":0.5,"users":4,"value":12.5,"lift":0.08181818181818179,"low":null,"high":null}]}');


--
-- Data for Name: corate_items; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_items VALUES ('sku-1', '{"title": "New Kettle"}', 1799135496887006);
INSERT INTO public.corate_items VALUES ('3', '{"available": "false"}', 1799135496887006);


--
-- Data for Name: corate_lists; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_lists VALUES ('\x06644de03240f65f8b367b9b', 1799135496913142, -8739350054999860567, 'home', '["1","5","9","11","13","7","15","8","4","10"]', 1, 0, 'variety', 'a', '10', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03267105f8b367b9b', 1799135496922896, -8739350054999860567, 'cart', '["1","5","9","11","13","7","8","15","4","10"]', 1, 0, 'ended', 'b', '10', '');
INSERT INTO public.corate_lists VALUES ('\x06644de032b0b15f8b367b9b', 1799135496941745, 3605572567721858445, 'home', '["1","9","13","15","7","2","10","6","14","4"]', 1, 0, 'variety', 'a', '4', '');
INSERT INTO public.corate_lists VALUES ('\x06644de032c7b55f8b367b9b', 1799135496947637, 3605572567721858445, 'cart', '["1","9","13","15","7","2","10","6","14","4"]', 1, 0, 'ended', 'b', '4', '');
INSERT INTO public.corate_lists VALUES ('\x06644de0332e555f8b367b9b', 1799135496973909, -6940832613678829630, 'home', '["1","13","9","11","7","5","15","2","8","14"]', 1, 0, 'variety', 'a', '14', '');
INSERT INTO public.corate_lists VALUES ('\x06644de033572d5f8b367b9b', 1799135496984365, -6940832613678829630, 'cart', '["1","13","11","9","7","5","15","2","14","8"]', 1, 0, 'ended', 'b', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de0339ade5f8b367b9b', 1799135497001694, 1968904570522557204, 'home', '["1","13","9","11","7","5","15","2","8","14"]', 1, 0, 'variety', 'a', '14', '');
INSERT INTO public.corate_lists VALUES ('\x06644de033add55f8b367b9b', 1799135497006549, 1968904570522557204, 'cart', '["1","13","9","11","7","5","15","2","8","14"]', 1, 0, 'ended', 'a', '14', '');
INSERT INTO public.corate_lists VALUES ('\x06644de0348cff5f8b367b9b', 1799135497063679, -6070971502500507775, 'home', '["1","13","11","9","7","5","15","2","14","8"]', 1, 0, 'variety', 'b', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de0349ddf5f8b367b9b', 1799135497067999, -6070971502500507775, 'cart', '["1","13","9","11","7","5","15","2","8","14"]', 1, 0, 'ended', 'a', '14', '');
INSERT INTO public.corate_lists VALUES ('\x06644de0399c5b5f8b367b9b', 1799135497395291, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039a67c5f8b367b9b', 1799135497397884, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039af745f8b367b9b', 1799135497400180, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039b6f75f8b367b9b', 1799135497402103, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039bf1a5f8b367b9b', 1799135497404186, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039c66b5f8b367b9b', 1799135497406059, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039cdeb5f8b367b9b', 1799135497407979, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039d7c05f8b367b9b', 1799135497410496, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039e3ef5f8b367b9b', 1799135497413615, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039ed205f8b367b9b', 1799135497415968, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039f5015f8b367b9b', 1799135497417985, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de039fcf35f8b367b9b', 1799135497420019, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a04725f8b367b9b', 1799135497421938, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a0c385f8b367b9b', 1799135497423928, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a13655f8b367b9b', 1799135497425765, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a1ac35f8b367b9b', 1799135497427651, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a22495f8b367b9b', 1799135497429577, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a296e5f8b367b9b', 1799135497431406, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a30aa5f8b367b9b', 1799135497433258, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a379d5f8b367b9b', 1799135497435037, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a3f9a5f8b367b9b', 1799135497437082, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a46925f8b367b9b', 1799135497438866, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a4dde5f8b367b9b', 1799135497440734, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a54e65f8b367b9b', 1799135497442534, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a5e675f8b367b9b', 1799135497444967, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a65405f8b367b9b', 1799135497446720, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a6ca55f8b367b9b', 1799135497448613, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a737b5f8b367b9b', 1799135497450363, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a7aa95f8b367b9b', 1799135497452201, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a81f05f8b367b9b', 1799135497454064, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a890b5f8b367b9b', 1799135497455883, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a8ffc5f8b367b9b', 1799135497457660, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a976c5f8b367b9b', 1799135497459564, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03a9e6a5f8b367b9b', 1799135497461354, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03aa7165f8b367b9b', 1799135497463574, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03aaf515f8b367b9b', 1799135497465681, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03ab76c5f8b367b9b', 1799135497467756, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03abf1d5f8b367b9b', 1799135497469725, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03444405f8b367b9b', 1799135497045056, -6940832613678829630, 'home', '["1","13","9","11","7","5","15","2","8","14"]', 1, 0, 'variety', 'a', '14', '');
INSERT INTO public.corate_lists VALUES ('\x06644de034585a5f8b367b9b', 1799135497050202, -6940832613678829630, 'cart', '["1","13","9","11","7","5","15","2","8","14"]', 1, 0, 'ended', 'a', '14', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03ac7ce5f8b367b9b', 1799135497471950, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03add6f5f8b367b9b', 1799135497477487, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03ae6e05f8b367b9b', 1799135497479904, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03aee875f8b367b9b', 1799135497481863, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03af76d5f8b367b9b', 1799135497484141, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03aff4f5f8b367b9b', 1799135497486159, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b08005f8b367b9b', 1799135497488384, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b0fac5f8b367b9b', 1799135497490348, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b178e5f8b367b9b', 1799135497492366, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b20c35f8b367b9b', 1799135497494723, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b29f05f8b367b9b', 1799135497497072, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b311c5f8b367b9b', 1799135497498908, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b383c5f8b367b9b', 1799135497500732, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b3f3f5f8b367b9b', 1799135497502527, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b47475f8b367b9b', 1799135497504583, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b4e875f8b367b9b', 1799135497506439, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b55f05f8b367b9b', 1799135497508336, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b5d5a5f8b367b9b', 1799135497510234, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b65125f8b367b9b', 1799135497512210, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b6c805f8b367b9b', 1799135497514112, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b746e5f8b367b9b', 1799135497516142, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b7c585f8b367b9b', 1799135497518168, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b84b55f8b367b9b', 1799135497520309, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b903a5f8b367b9b', 1799135497523258, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03b9d165f8b367b9b', 1799135497526550, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03ba79b5f8b367b9b', 1799135497529243, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bafdf5f8b367b9b', 1799135497531359, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bb7cb5f8b367b9b', 1799135497533387, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bbf9a5f8b367b9b', 1799135497535386, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bc7d15f8b367b9b', 1799135497537489, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bcfb15f8b367b9b', 1799135497539505, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bd7345f8b367b9b', 1799135497541428, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bdfba5f8b367b9b', 1799135497543610, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bea495f8b367b9b', 1799135497546313, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bf50a5f8b367b9b', 1799135497549066, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03bfda25f8b367b9b', 1799135497551266, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c061c5f8b367b9b', 1799135497553436, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c0e525f8b367b9b', 1799135497555538, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c16115f8b367b9b', 1799135497557521, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c1e165f8b367b9b', 1799135497559574, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c25505f8b367b9b', 1799135497561424, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c2def5f8b367b9b', 1799135497563631, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c35975f8b367b9b', 1799135497565591, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c3dab5f8b367b9b', 1799135497567659, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c45ad5f8b367b9b', 1799135497569709, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c4d9e5f8b367b9b', 1799135497571742, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c560c5f8b367b9b', 1799135497573900, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c5e425f8b367b9b', 1799135497576002, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c65f85f8b367b9b', 1799135497577976, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c6e175f8b367b9b', 1799135497580055, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c75de5f8b367b9b', 1799135497582046, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c7e6c5f8b367b9b', 1799135497584236, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c85b25f8b367b9b', 1799135497586098, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c8dc95f8b367b9b', 1799135497588169, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c956f5f8b367b9b', 1799135497590127, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03c9d205f8b367b9b', 1799135497592096, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03ca4e45f8b367b9b', 1799135497594084, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03cac845f8b367b9b', 1799135497596036, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03cb44c5f8b367b9b', 1799135497598028, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03cbd055f8b367b9b', 1799135497600261, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03cc5535f8b367b9b', 1799135497602387, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');
INSERT INTO public.corate_lists VALUES ('\x06644de03ccdcd5f8b367b9b', 1799135497604557, 3605572567721858445, 'home', '["9","13","15","7","2","10","6","14","4","8"]', 1, 0, 'variety', 'a', '8', '');


--
-- Data for Name: corate_log; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_log VALUES (1799135496900373, 0, -6940832613678829630, NULL, 'facts', 'ann', NULL, 1799135496, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"country": "DE"}');
INSERT INTO public.corate_log VALUES (1799135496926962, 0, -8739350054999860567, NULL, 'add', '1', '1', 1799135496, 1, 'click', 'interest', NULL, 0, '06644de03240f65f8b367b9b', NULL, NULL, '{"device": "phone"}');
INSERT INTO public.corate_log VALUES (1799135496932020, 0, -8739350054999860567, '\x9d827fa382bda3243c9d734904896273', 'add', '1', '1', 1799135496, 1, 'purchase', 'goal', NULL, 0, NULL, NULL, 12.5, NULL);
INSERT INTO public.corate_log VALUES (1799135496950480, 0, 3605572567721858445, NULL, 'add', '2', '1', 1799135496, 1, 'click', 'interest', NULL, 0, '06644de032b0b15f8b367b9b', NULL, NULL, '{"device": "phone"}');
INSERT INTO public.corate_log VALUES (1799135496955326, 0, 3605572567721858445, '\xd4cf3d777eee2bccdcba725e38e942db', 'add', '2', '1', 1799135496, 1, 'purchase', 'goal', NULL, 0, NULL, NULL, 12.5, NULL);
INSERT INTO public.corate_log VALUES (1799135496989781, 0, -6940832613678829630, NULL, 'add', 'ann', '1', 1799135496, 1, 'click', 'interest', NULL, 0, '06644de0332e555f8b367b9b', NULL, NULL, '{"device": "phone"}');
INSERT INTO public.corate_log VALUES (1799135496994625, 0, -6940832613678829630, '\x6e959a08dfa0a508b9e2c78968040fd4', 'add', 'ann', '1', 1799135496, 1, 'purchase', 'goal', NULL, 0, NULL, NULL, 12.5, NULL);
INSERT INTO public.corate_log VALUES (1799135497009295, 0, 1968904570522557204, NULL, 'add', 'bob', '1', 1799135497, 1, 'click', 'interest', NULL, 0, '06644de0339ade5f8b367b9b', NULL, NULL, '{"device": "phone"}');
INSERT INTO public.corate_log VALUES (1799135497014222, 0, 1968904570522557204, '\xc726090396b6a8b22b0067f159e2818c', 'add', 'bob', '1', 1799135497, 1, 'purchase', 'goal', NULL, 0, NULL, NULL, 12.5, NULL);
INSERT INTO public.corate_log VALUES (1799135505510970, 0, 1968904570522557204, NULL, 'add', 'bob', 'sku-2', 1799135505, 1, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135497070282, 0, -6070971502500507775, NULL, 'add', 'Zoë O''Neil', '1', 1799135497, 1, 'click', 'interest', NULL, 0, '06644de0348cff5f8b367b9b', NULL, NULL, '{"device": "phone"}');
INSERT INTO public.corate_log VALUES (1799135497073255, 0, -6070971502500507775, '\xe6302ecf195238c8ecdeab79d08ced43', 'add', 'Zoë O''Neil', '1', 1799135497, 1, 'purchase', 'goal', NULL, 0, NULL, NULL, 12.5, NULL);
INSERT INTO public.corate_log VALUES (1799135497076246, 0, -6070971502500507775, NULL, 'add', 'Zoë O''Neil', '1', 1799135497, 1, 'return', 'against', NULL, 0, NULL, NULL, 2.5, NULL);
INSERT INTO public.corate_log VALUES (1799135497076246, 1, 1968904570522557204, NULL, 'add', 'bob', '8', 1799135497, 1, 'purchase', 'goal', 'o-bob', 0, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135497078862, 0, -8739350054999860567, NULL, 'add', '1', '5', 1799135497, 1, 'impression', 'shown', NULL, 0, 'mail', 2, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135497053189, 0, -6940832613678829630, NULL, 'add', 'ann', '1', 1799135497, 1, 'click', 'interest', NULL, 0, '06644de03444405f8b367b9b', NULL, NULL, '{"device": "phone"}');
INSERT INTO public.corate_log VALUES (1799135497056976, 0, -6940832613678829630, '\x98d59eca2e51d36c4ab1e189ef9e030f', 'add', 'ann', '1', 1799135497, 1, 'purchase', 'goal', NULL, 0, NULL, NULL, 12.5, NULL);
INSERT INTO public.corate_log VALUES (1799135497606436, 0, -6940832613678829630, NULL, 'fold', 'ann', NULL, 1799135497, NULL, NULL, NULL, 'visit-1', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135497606436, 1, 761475529466310826, NULL, 'left', 'visit-1', NULL, 1799135497, NULL, NULL, NULL, 'ann', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135498228290, 0, -8739350054999860567, NULL, 'delete', '1', '2', 1799135498, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135497034041, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135497038106, 0, NULL, '\x57b91267115ef42e8e824c67e952e6af', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799135502169220, 0, -4606359518734366952, NULL, 'erase', NULL, NULL, 1799135502, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);


--
-- Data for Name: corate_members; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_members VALUES (1968904570522557204, 'variety', 'a', 1799135497001608, 0, 0, 12.5);
INSERT INTO public.corate_members VALUES (-8739350054999860567, 'variety', 'a', 1799135496912811, 3, 0, 12.5);
INSERT INTO public.corate_members VALUES (-8739350054999860567, 'ended', 'b', 1799135496922683, 3, 0, 12.5);
INSERT INTO public.corate_members VALUES (3605572567721858445, 'variety', 'a', 1799135496941628, 3, 0, 12.5);
INSERT INTO public.corate_members VALUES (3605572567721858445, 'ended', 'b', 1799135496947554, 3, 0, 12.5);
INSERT INTO public.corate_members VALUES (-6940832613678829630, 'variety', 'a', 1799135496973789, 0, 0, 12.5);
INSERT INTO public.corate_members VALUES (-6940832613678829630, 'ended', 'b', 1799135496984271, 0, 0, 12.5);
INSERT INTO public.corate_members VALUES (-6070971502500507775, 'variety', 'b', 1799135497063602, 0, 0, 10);
INSERT INTO public.corate_members VALUES (-6070971502500507775, 'ended', 'a', 1799135497067944, 0, 0, 10);
INSERT INTO public.corate_members VALUES (1968904570522557204, 'ended', 'a', 1799135497006449, 0, 0, 12.5);


--
-- Data for Name: corate_quality; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_quality VALUES (0, 1799135500, 3, 3);


--
-- Data for Name: corate_retired; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_retired VALUES (1799135497076246, 1, 0, NULL, 1799135498245242);


--
-- Data for Name: corate_state; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_state VALUES (1, 3, 'f0666466fa0fb983', 1799135505510970, 1799135502180155, 1799135505510970, 1799135496900373, 1799135502169220, 0, 0, 0, 0, 23, 1799135505510970);


--
-- Data for Name: corate_sums; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_sums VALUES (20823, 'cart', 7, 0, 0, 0, 0);
INSERT INTO public.corate_sums VALUES (20823, 'home', 107, 7, 7, 1, 85);


--
-- Data for Name: corate_trials; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_trials VALUES ('cart', '', 7, 0, 1799135497016535, 5);
INSERT INTO public.corate_trials VALUES ('cart', ' ', 7, 0, 1799135497016536, 5);
INSERT INTO public.corate_trials VALUES ('home', '', 107, 0, 1799135497016532, 10);
INSERT INTO public.corate_trials VALUES ('home', ' ', 107, 7, 1799135497016534, 10);


--
-- Data for Name: corate_writes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_writes VALUES (0);
INSERT INTO public.corate_writes VALUES (1799135496887006);
INSERT INTO public.corate_writes VALUES (1799135496900373);
INSERT INTO public.corate_writes VALUES (1799135496926962);
INSERT INTO public.corate_writes VALUES (1799135496932020);
INSERT INTO public.corate_writes VALUES (1799135496950480);
INSERT INTO public.corate_writes VALUES (1799135496955326);
INSERT INTO public.corate_writes VALUES (1799135496989781);
INSERT INTO public.corate_writes VALUES (1799135496994625);
INSERT INTO public.corate_writes VALUES (1799135497009295);
INSERT INTO public.corate_writes VALUES (1799135497014222);
INSERT INTO public.corate_writes VALUES (1799135497034041);
INSERT INTO public.corate_writes VALUES (1799135497038106);
INSERT INTO public.corate_writes VALUES (1799135497053189);
INSERT INTO public.corate_writes VALUES (1799135497056976);
INSERT INTO public.corate_writes VALUES (1799135497070282);
INSERT INTO public.corate_writes VALUES (1799135497073255);
INSERT INTO public.corate_writes VALUES (1799135497076246);
INSERT INTO public.corate_writes VALUES (1799135497078862);
INSERT INTO public.corate_writes VALUES (1799135497606436);
INSERT INTO public.corate_writes VALUES (1799135498228290);
INSERT INTO public.corate_writes VALUES (1799135498245242);
INSERT INTO public.corate_writes VALUES (1799135500607521);
INSERT INTO public.corate_writes VALUES (1799135500610401);
INSERT INTO public.corate_writes VALUES (1799135502169220);
INSERT INTO public.corate_writes VALUES (1799135502180155);
INSERT INTO public.corate_writes VALUES (1799135505510970);


--
-- Name: corate_credits corate_credits_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_credits
    ADD CONSTRAINT corate_credits_pkey PRIMARY KEY (sequence, place);


--
-- Name: corate_experiments corate_experiments_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_experiments
    ADD CONSTRAINT corate_experiments_pkey PRIMARY KEY (name);


--
-- Name: corate_items corate_items_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_items
    ADD CONSTRAINT corate_items_pkey PRIMARY KEY (item_id);


--
-- Name: corate_lists corate_lists_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_lists
    ADD CONSTRAINT corate_lists_pkey PRIMARY KEY (id);


--
-- Name: corate_log corate_log_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_log
    ADD CONSTRAINT corate_log_pkey PRIMARY KEY (sequence, place);


--
-- Name: corate_members corate_members_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_members
    ADD CONSTRAINT corate_members_pkey PRIMARY KEY (user_key, experiment);


--
-- Name: corate_quality corate_quality_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_quality
    ADD CONSTRAINT corate_quality_pkey PRIMARY KEY (generation);


--
-- Name: corate_retired corate_retired_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_retired
    ADD CONSTRAINT corate_retired_pkey PRIMARY KEY (sequence, place);


--
-- Name: corate_state corate_state_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_state
    ADD CONSTRAINT corate_state_pkey PRIMARY KEY (id);


--
-- Name: corate_sums corate_sums_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_sums
    ADD CONSTRAINT corate_sums_pkey PRIMARY KEY (day, placement);


--
-- Name: corate_trials corate_trials_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_trials
    ADD CONSTRAINT corate_trials_pkey PRIMARY KEY (placement, item_id);


--
-- Name: corate_writes corate_writes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_writes
    ADD CONSTRAINT corate_writes_pkey PRIMARY KEY (sequence);


--
-- Name: corate_credits_users; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_credits_users ON public.corate_credits USING btree (user_key, item_id);


--
-- Name: corate_items_sequence; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_items_sequence ON public.corate_items USING btree (sequence);


--
-- Name: corate_lists_users; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_lists_users ON public.corate_lists USING btree (user_key, "time");


--
-- Name: corate_log_erasures; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_log_erasures ON public.corate_log USING btree (sequence) WHERE (action = 'erase'::text);


--
-- Name: corate_log_events; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX corate_log_events ON public.corate_log USING btree (event_key) WHERE (event_key IS NOT NULL);


--
-- Name: corate_log_facts; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_log_facts ON public.corate_log USING btree (sequence) WHERE (action = 'facts'::text);


--
-- Name: corate_log_fold; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_log_fold ON public.corate_log USING btree (sequence) WHERE (action = 'fold'::text);


--
-- Name: corate_log_left; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_log_left ON public.corate_log USING btree (user_key) WHERE (action = 'left'::text);


--
-- Name: corate_log_users; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_log_users ON public.corate_log USING btree (user_key, sequence);


--
-- Name: corate_retired_buyers; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_retired_buyers ON public.corate_retired USING btree (buyer_key) WHERE (buyer_key IS NOT NULL);


--
-- Name: corate_trials_changes; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_trials_changes ON public.corate_trials USING btree (changed);


--
-- PostgreSQL database dump complete
--

\unrestrict AUabet5UEUYjahSsqJvCmXUVW6cku8HsBVuGMD4nBF4F5sYrfeTM1chhpMJDnHe

