/* The vector code of decimals.c, which includes it once for each width. It must first define LANES,
 * TARGET, NAMED(name), and SIMD(name) and INTEGERS for that width's intrinsics and their type.
 *
 * Each lane holds one number: its last 24 bytes as three words, or fewer words if all are short.
 * No branch depends on a number's sign, its length or the place of its point. Numbers that all have
 * the same opening take a shorter way. */

typedef uint64_t NAMED(words) __attribute__((vector_size(8 * LANES)));
typedef int64_t NAMED(longs) __attribute__((vector_size(8 * LANES)));
typedef int8_t NAMED(chars) __attribute__((vector_size(8 * LANES)));
typedef uint8_t NAMED(bytes) __attribute__((vector_size(8 * LANES)));
typedef double NAMED(reals) __attribute__((vector_size(8 * LANES)));
typedef uint32_t NAMED(offsets) __attribute__((vector_size(4 * LANES), aligned(4)));
#define words NAMED(words)
#define longs NAMED(longs)
#define chars NAMED(chars)
#define bytes NAMED(bytes)
#define reals NAMED(reals)
#define APPLY(operation, a, b) ((words)SIMD(operation)((INTEGERS)(a), (INTEGERS)(b)))
#define SPREAD(word) ((words){0} + (word))

TARGET GS_INLINE void NAMED(load)(const char *text, const uint32_t *ends, words out[3]) {
    typedef uint64_t row __attribute__((vector_size(32), aligned(1), may_alias));
#define ROW(i) (*(const row *)(text + ends[i] - 24))
#if LANES == 4
    words a = ROW(0), b = ROW(1), c = ROW(2), d = ROW(3);
    words even_ab = __builtin_shufflevector(a, b, 0, 4, 2, 6),
          odd_ab = __builtin_shufflevector(a, b, 1, 5, 3, 7);
    words even_cd = __builtin_shufflevector(c, d, 0, 4, 2, 6),
          odd_cd = __builtin_shufflevector(c, d, 1, 5, 3, 7);
    out[0] = __builtin_shufflevector(even_ab, even_cd, 0, 1, 4, 5);
    out[1] = __builtin_shufflevector(odd_ab, odd_cd, 0, 1, 4, 5);
    out[2] = __builtin_shufflevector(even_ab, even_cd, 2, 3, 6, 7);
#else
#define ROWS(i, j) \
    ((words)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)ROW(i)), (__m256i)ROW(j), 1))
    words a = ROWS(0, 2), b = ROWS(1, 3), c = ROWS(4, 6), d = ROWS(5, 7);
#undef ROWS
    words even_ab = APPLY(unpacklo_epi64, a, b), odd_ab = APPLY(unpackhi_epi64, a, b);
    words even_cd = APPLY(unpacklo_epi64, c, d), odd_cd = APPLY(unpackhi_epi64, c, d);
    out[0] = __builtin_shufflevector(even_ab, even_cd, 0, 1, 4, 5, 8, 9, 12, 13);
    out[1] = __builtin_shufflevector(odd_ab, odd_cd, 0, 1, 4, 5, 8, 9, 12, 13);
    out[2] = __builtin_shufflevector(even_ab, even_cd, 2, 3, 6, 7, 10, 11, 14, 15);
#endif
#undef ROW
}

/* A bit for each lane that is all ones. */
TARGET GS_INLINE unsigned NAMED(lane_bits)(longs mask) {
#if LANES == 4
    return (unsigned)_mm256_movemask_pd((__m256d)mask);
#else
    return _mm512_movepi64_mask((__m512i)mask);
#endif
}

TARGET GS_INLINE bool NAMED(is_zero)(words all) {
#if LANES == 4
    return _mm256_testz_si256((__m256i)all, (__m256i)all);
#else
    return !_mm512_test_epi64_mask((__m512i)all, (__m512i)all);
#endif
}

/* Eight digits, one to a byte, as a number; or the first seven, if not `has_last`. */
TARGET GS_INLINE reals NAMED(value_of_digits)(words digits, bool has_last) {
    uint64_t of_ones = has_last ? UINT64_C(0x010a010a010a010a) : UINT64_C(0x0001010a010a010a);
    uint64_t of_twos = has_last ? UINT64_C(0x0001006400010064) : UINT64_C(0x0001000a00010064);
    words fours = APPLY(madd_epi16, APPLY(maddubs_epi16, digits, SPREAD(of_ones)), SPREAD(of_twos));
    words eights = APPLY(mul_epu32, fours, SPREAD(has_last ? 10000 : 1000)) + (fours >> 32);
#if LANES == 4
    return (reals)(eights | UINT64_C(0x4330000000000000)) - 0x1p52;
#else
    return _mm512_cvtepi64_pd((__m512i)eights);
#endif
}

TARGET GS_INLINE reals NAMED(value_of)(words digits) {
    return NAMED(value_of_digits)(digits, true);
}

TARGET GS_INLINE reals NAMED(power_of_ten)(words exponents) {
#if LANES == 4
    return _mm256_setr_pd(powers[exponents[0]], powers[exponents[1]], powers[exponents[2]],
                          powers[exponents[3]]);
#else
    reals low = _mm512_permutex2var_pd(_mm512_loadu_pd(powers), (__m512i)exponents,
                                       _mm512_loadu_pd(powers + 8));
    return _mm512_mask_permutexvar_pd(
        low, _mm512_test_epi64_mask((__m512i)exponents, (__m512i)SPREAD(16)), (__m512i)exponents,
        _mm512_loadu_pd(powers + 16));
#endif
}

/* (high * 1e8 + low) / power. The whole number is held exactly in two doubles, and the quotient is
 * corrected by its remainder. That leaves an error far below the margin, so where both ends of the
 * margin round alike, the result is certain. */
TARGET GS_INLINE reals NAMED(divide)(reals high, reals low, reals power, longs *unsure) {
    reals scale = (reals){0} + 1e8, inverse = 1 / power;
    reals whole = SIMD(fmadd_pd)(high, scale, low), rest = SIMD(fmsub_pd)(high, scale, whole) + low;
    reals quotient = whole * inverse, margin = quotient * 0x1p-80;
    reals correction = (SIMD(fnmadd_pd)(quotient, power, whole) + rest) * inverse;
    reals result = quotient + (correction + margin);
    *unsure |= result != quotient + (correction - margin);
    return result;
}

/* Numbers without their points. */
typedef struct {
    words digits[3];
    words decimals, sign;
    longs unsure;
    int first; /* the first word that is used */
} NAMED(cleaned);

/* Each lane's lowest byte in all of its bytes. */
TARGET GS_INLINE chars NAMED(fill_lanes)(longs small) {
    words lane_bytes = SPREAD(0);
    for (int lane = 1; lane < LANES; lane += 2)
        lane_bytes[lane] = UINT64_C(0x0808080808080808);
    return (chars)APPLY(shuffle_epi8, small, lane_bytes);
}

TARGET GS_INLINE chars NAMED(places_in_word)(int w) {
    return (chars)SPREAD(UINT64_C(0x0706050403020100) + (uint64_t)w * UINT64_C(0x0808080808080808));
}

TARGET GS_INLINE void NAMED(clean)(const words text[3], int first, longs sizes, chars point,
                                   NAMED(cleaned) * out) {
    words digits[3], points[3], minus = SPREAD(0);
    chars start = NAMED(fill_lanes)(24 - sizes);
    for (int w = first; w < 3; w++) {
        chars place = NAMED(places_in_word)(w);
        chars inside = place >= start, sign = (place == start) & ((chars)text[w] == '-');
        points[w] = (words)(inside & ((chars)text[w] == point));
        digits[w] = (words)((bytes)text[w] - '0') & (words)(inside & ~sign);
        minus |= (words)sign;
    }
    /* All before the last point moves up one byte, over it. */
    words has_point = SPREAD(0), staying = SPREAD(0), wrong = SPREAD(0);
    for (int w = 2; w >= first; w--) {
        words here = (words)(points[w] != 0);
        words moving = has_point | (here & (((points[w] & UINT64_C(0x0101010101010101)) << 8) - 1));
        words moved = digits[w] << 8 | (w > first ? digits[w - 1] >> 56 : SPREAD(0));
        digits[w] = (moved & moving) | (digits[w] & ~moving);
        out->digits[w] = digits[w];
        wrong |= APPLY(subs_epu8, digits[w], SPREAD(UINT64_C(0x0909090909090909)));
        staying += ~moving & UINT64_C(0x0101010101010101);
        has_point |= here;
    }
    longs is_negative = minus != 0, digit_count = sizes + is_negative + (longs)has_point;
    out->unsure = (wrong != 0) | (digit_count < 1) | (digit_count > MOST_IN_LANE);
    out->decimals = APPLY(sad_epu8, staying, SPREAD(0)) & has_point;
    out->sign = (words)is_negative << 63;
    out->first = first;
}

TARGET GS_INLINE longs NAMED(sizes_of)(const uint32_t *starts, const uint32_t *ends) {
    NAMED(offsets) lengths = *(const NAMED(offsets) *)ends - *(const NAMED(offsets) *)starts;
#if LANES == 4
    return (longs)_mm256_cvtepu32_epi64((__m128i)lengths);
#else
    return (longs)_mm512_cvtepu32_epi64((__m256i)lengths);
#endif
}

TARGET GS_INLINE void NAMED(read)(const char *text, const uint32_t *starts, const uint32_t *ends,
                                  chars point, NAMED(cleaned) * out) {
    longs sizes = NAMED(sizes_of)(starts, ends);
    words loaded[3];
    NAMED(load)(text, ends, loaded);
    if (NAMED(lane_bits)(sizes > 16))
        NAMED(clean)(loaded, 0, sizes, point, out);
    else if (NAMED(lane_bits)(sizes > 8))
        NAMED(clean)(loaded, 1, sizes, point, out);
    else
        NAMED(clean)(loaded, 2, sizes, point, out);
}

/* Returns the lanes that it could not settle. */
TARGET GS_INLINE unsigned NAMED(scale)(const NAMED(cleaned) * in, double *values) {
    reals power = NAMED(power_of_ten)(in->decimals), result = NAMED(value_of)(in->digits[2]);
    longs unsure = in->unsure;
    if (in->first == 2)
        result /= power;     /* both are exact */
    else if (in->first == 1) /* likewise, unless it has 16 digits, and so no point */
        result = SIMD(fmadd_pd)(NAMED(value_of)(in->digits[1]), (reals){0} + 1e8, result) / power;
    else
        result =
            NAMED(divide)(NAMED(value_of)(in->digits[0]) * 1e8 + NAMED(value_of)(in->digits[1]),
                          result, power, &unsure);
    result = (reals)((words)result | in->sign);
    memcpy(values, &result, sizeof result);
    return NAMED(lane_bits)(unsure);
}

/* The first word ends in the point, and the other two are the decimals. False unless every lane has
 * the opening, and rounds alike at both ends of the margin. */
TARGET GS_INLINE bool NAMED(parse_alike)(const char *text, const uint32_t *starts,
                                         const uint32_t *ends, opening like, double *values) {
    const words zeros = SPREAD(UINT64_C(0x3030303030303030));
    words parts[3], decimals = (words)NAMED(sizes_of)(starts, ends) - like.size;
    NAMED(load)(text + like.size + MOST_IN_PART, starts, parts);
    chars end = NAMED(fill_lanes)((longs)decimals);
    words whole = (parts[0] ^ like.expected) & like.used;
    words high = (parts[1] ^ zeros) & (words)(NAMED(places_in_word)(0) < end);
    words low = (parts[2] ^ zeros) & (words)(NAMED(places_in_word)(1) < end);
    words wrong =
        APPLY(subs_epu8, whole, SPREAD(like.leeway)) |
        APPLY(subs_epu8, APPLY(max_epu8, high, low), SPREAD(UINT64_C(0x0909090909090909))) |
        APPLY(subs_epu8, decimals, SPREAD(MOST_IN_PART));
    const reals none = {0}, fine = none + like.fine, tiny = none + 1e-16;
    reals upper = NAMED(value_of)(high), lower = NAMED(value_of)(low);
    reals exact = SIMD(fmadd_pd)(upper, none + like.coarse, NAMED(value_of_digits)(whole, false));
    reals most =
        exact + SIMD(fmadd_pd)(upper, fine, SIMD(fmadd_pd)(lower, tiny, none + like.margin));
    reals least =
        exact + SIMD(fmadd_pd)(upper, fine, SIMD(fmadd_pd)(lower, tiny, none - like.margin));
    words result = (words)most | like.sign;
    memcpy(values, &result, sizeof result);
    return NAMED(is_zero)(wrong | ((words)most ^ (words)least));
}

/* Returns a bit for each of the vectors that is still to do. */
TARGET static unsigned NAMED(parse_all_alike)(const char *text, const uint32_t *starts,
                                              const uint32_t *ends, size_t vectors, opening like,
                                              double *values) {
    unsigned undone = 0;
    for (size_t v = 0, i = 0; v < vectors; v++, i += LANES)
        undone |= (unsigned)!NAMED(parse_alike)(text, starts + i, ends + i, like, values + i) << v;
    return undone;
}

/* The count is a multiple of LANES. In one pass, each vector's chain of steps would be too long for
 * the processor to overlap it with the next. */
TARGET static size_t NAMED(parse_all)(gs_decimals all, double *values, uint32_t *left) {
    enum { VECTORS = 16 };
    const char *text = all.text;
    const uint32_t *starts = all.starts, *ends = all.ends;
    const chars point = (chars){0} + (int8_t)all.point;
    size_t left_count = 0;
    bool are_alike = true;
    for (size_t from = 0; from < all.count; from += VECTORS * LANES) {
        NAMED(cleaned) numbers[VECTORS], *next = numbers;
        size_t vectors = GS_MIN((all.count - from) / LANES, (size_t)VECTORS);
        unsigned undone = (1U << vectors) - 1;
        opening like =
            opening_of(text + starts[from], are_alike ? ends[from] - starts[from] : 0, all.point);
        if (like.size) {
            undone = NAMED(parse_all_alike)(text, starts + from, ends + from, vectors, like,
                                            values + from);
            are_alike = __builtin_popcount(undone) <= VECTORS / 2;
        }
        for (unsigned rest = undone; rest; rest &= rest - 1) {
            size_t i = from + (size_t)__builtin_ctz(rest) * LANES;
            NAMED(read)(text, starts + i, ends + i, point, next++);
        }
        for (next = numbers; undone; undone &= undone - 1) {
            size_t i = from + (size_t)__builtin_ctz(undone) * LANES;
            for (unsigned unsure = NAMED(scale)(next++, values + i); GS_UNLIKELY(unsure);
                 unsure &= unsure - 1)
                left[left_count++] = (uint32_t)i + (uint32_t)__builtin_ctz(unsure);
        }
    }
    return left_count;
}

#undef words
#undef longs
#undef chars
#undef bytes
#undef reals
#undef APPLY
#undef SPREAD
#undef LANES
#undef TARGET
#undef NAMED
#undef SIMD
#undef INTEGERS
