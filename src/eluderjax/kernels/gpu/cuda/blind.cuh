// `Uniform`. `driver.cu` describes a rule's methods.

struct Memory {};
__shared__ Memory memory;

struct Rule {
    INLINE void start(const World&, Key) {}
    INLINE int choose(const World&, Key key, int t) { return any_row(stream(key, t, ACT), OFFERED); }
    INLINE Real width(const World&, const Observation&, int) const { return 0; }
    INLINE void learn(const World&, const Observation&, Key, int) {}
    INLINE Real rounding_error(const World&, int) const { return 0; }
    INLINE Real incidents(const World&) { return 0; }
};
